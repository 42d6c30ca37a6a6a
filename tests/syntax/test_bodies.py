import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncengine.errors import ConfigurationError
from asyncengine.language.expression import constant
from asyncengine.syntax.api import as_constant, as_static, overlay
from asyncengine.syntax.nodes import Malformed
from asyncengine.values.python import from_python
from tests.support.syntax_trees import parse, shape, text_of


def parse_json(text):
    return parse(text, "main.tf.json")


def json_attribute(value, **options):
    return parse_json(json.dumps({"x": value}, **options)).attributes()["x"]


def headers(content):
    return [(block.type, *block.labels) for block in content.blocks]


def test_take_keeps_source_order_and_leaves_the_rest():
    body = parse('b "1" {}\na {}\nb two {}\nx = 1\nx {}\na = 2\n')
    content = body.take({"x"}, {"a": 0, "b": 1})
    assert headers(content) == [("b", "1"), ("a",), ("b", "two")]
    assert text_of(content.blocks[0].range) == 'b "1"'
    assert list(content.attributes) == ["x"]
    assert [(name, range.line, block) for name, range, block in content.rest.items()] == [
        ("x", 5, True),
        ("a", 6, False),
    ]


def test_wrong_labels_and_misplaced_blocks():
    body = parse("a {}\na b c {}\n")
    with pytest.raises(ConfigurationError, match=r"tf:1: Missing block label.*\n.*tf:2: Too many"):
        body.take((), {"a": 1})
    with pytest.raises(ConfigurationError, match="Unexpected block"):
        body.attributes()


def test_overlay_across_both_syntaxes():
    base = parse('x = 1\ny = 1\na {}\ndynamic "a" {}\nb {}\ndynamic "c" {}\nd {}\n')
    first = parse_json('{"y": 2, "a": {}, "dynamic": {"b": {}}}')
    merged = overlay(overlay(base, first), parse("z = 3\n"))
    content = merged.take({"x", "y"}, {"a": 0, "b": 0, "c": 0, "d": 0, "dynamic": 1})
    assert {name: shape(each.expression) for name, each in content.attributes.items()} == {"x": "1", "y": "2"}
    assert headers(content) == [("dynamic", "c"), ("d",), ("a",), ("dynamic", "b")]
    assert list(content.rest.attributes()) == ["z"]


def test_json_blocks_in_all_their_forms():
    body = parse_json("""[{"//": "note", "r": {"t": {"a": {"//": 1, "x": 1},
        "b": [{}, {}], "c": null}}, "r": [{"u": [{"d": {}}, {"d": {}}]}]}, {"l": {}}]""")
    content = body.take((), {"r": 2, "l": 0})
    assert headers(content) == [("r", "t", "a"), *[("r", "t", "b")] * 2, *[("r", "u", "d")] * 2, ("l",)]
    assert [block.range.line for block in content.blocks[:2]] == [1, 2]
    assert list(content.blocks[0].body.attributes()) == ["x"]
    assert content.rest.items() == []


def test_the_three_readings_of_json():
    attribute = json_attribute({"${k}": ["a.b", "$${c}"]})
    assert shape(attribute.expression) == "ObjectLiteral([[Interpolation(k) TupleLiteral(['a.b' '${c}'])]])"
    assert shape(as_constant(attribute)) == "ObjectLiteral([['${k}' TupleLiteral(['a.b' '$${c}'])]])"
    static = as_static(json_attribute({"aws": "aws.b", "aws.c": ["list(any)"]}))
    assert shape(static) == (
        "ObjectLiteral([['aws' GetAttribute(aws b)] "
        "[GetAttribute(aws c) TupleLiteral([Call(list [any] False)])]])"
    )
    native = parse('x = "a.b"').attributes()["x"]
    assert as_static(native) is as_constant(native) is native.expression


def test_a_broken_json_template_fails_only_where_it_is_one():
    attribute = json_attribute("${", indent=1)
    assert constant(as_constant(attribute)).data == "${"
    assert isinstance(as_static(attribute), Malformed)
    with pytest.raises(ConfigurationError, match=r"main\.tf\.json:2: Unclosed"):
        constant(attribute.expression)


def test_positions_inside_json_strings():
    node = json_attribute(["a ${b.c}", "\n\n${d}"], indent=1).expression
    assert text_of(node.items[0].parts[1].range) == "b.c"
    assert node.items[1].parts[1].range.line == 4


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "file ends"),
        ('{"a": 1,\n}', 1, "no comma"),
        ('{\n// c\n"a": 1}', 2, "no comments"),
        ('{"a": 1}\n{}', 2, "end of the file"),
        ('{"a":\n01}', 2, "a comma"),
        ('{"a": NaN}', 1, "a value"),
        ('{"a": "\\x"}', 1, "invalid escape"),
        ('{"a": "\t"}', 1, "control character"),
        ('{"a": "b\n"}', 1, "does not end"),
        ('{"a": 1,\n"a": 2}', 2, "already set"),
        ("null", 1, "must hold an object"),
        ("[1]", 1, "Expected an object"),
        ('{"r":\n{}}', 2, "Missing block label"),
        ('{"r": {"l":\n"text"}}', 2, "Expected an object"),
        pytest.param("[" * 100_000, 1, "too deeply", id="deep"),
    ],
)
def test_json_errors(text, line, words):
    with pytest.raises(ConfigurationError, match=f"json:{line}: .*{words}"):
        parse_json(text).take({"a"}, {"r": 1})


def test_json_numbers_are_exact_and_half_surrogates_are_replaced():
    attributes = parse_json('{"a": 0.10000000000000000001, "b": "\\ud83d\\ude00\\ud83d"}').attributes()
    assert [str(each.expression.value.data) for each in attributes.values()] == [
        "0.10000000000000000001",
        "😀\ufffd",
    ]


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"\\${é\n'), inner),
        max_leaves=10,
    ),
    st.booleans(),
)
def test_json_values_survive(value, escaped):
    assert constant(as_constant(json_attribute(value, ensure_ascii=escaped))) == from_python(value)
