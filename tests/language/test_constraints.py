import pytest

from asyncengine.errors import ConfigurationError
from asyncengine.language.constraints import parse_constraint
from asyncengine.values.convert import ConversionError
from asyncengine.values.marks import marked_paths
from asyncengine.values.python import UNKNOWN, to_python
from asyncengine.values.types import DYNAMIC, STRING, MapType
from asyncengine.values.value import unknown
from tests.support.values import evaluate, parse

PORT = "object({ port = optional(number, 80) })"


def converted(constraint, text):
    return parse_constraint(parse(constraint)).convert(evaluate(text, pending=unknown(STRING)))


@pytest.mark.parametrize(
    ("constraint", "text", "expected"),
    [
        (PORT, "{ port = null, extra = 1 }", {"port": 80}),
        (PORT, "null", None),
        (PORT, "tomap({})", {"port": 80}),
        (
            f"map({PORT})",
            '{ a = {}, b = { port = "1" }, c = null }',
            {"a": {"port": 80}, "b": {"port": 1}, "c": None},
        ),
        (f"set({PORT})", "[{}, { port = 80 }]", [{"port": 80}]),
        (f"tuple([string, {PORT}])", "[1, {}]", ["1", {"port": 80}]),
        (f"object({{ a = optional({PORT}, {{}}) }})", "{}", {"a": {"port": 80}}),
        (f"object({{ a = optional({PORT}) }})", "{}", {"a": None}),
        (f"list({PORT})", "toset([{ port = var.pending }, { port = 1 }])", UNKNOWN),
        (
            "list(object({ a = optional(any) }))",
            '[{}, { a = 1 }, { a = "x" }]',
            [{"a": None}, {"a": "1"}, {"a": "x"}],
        ),
        ("map(list(any))", '{ a = [], b = [1], c = ["x"] }', {"a": [], "b": ["1"], "c": ["x"]}),
    ],
)
def test_defaults_are_filled_in(constraint, text, expected):
    assert to_python(converted(constraint, text)) == expected


def test_marks_stay_where_they_were():
    value = converted(f"list({PORT})", "[sensitive({}), { port = sensitive(1) }, {}]")
    assert marked_paths(value) == ((0,), (1, "port"))


def test_an_unknown_with_a_default_is_never_null():
    assert converted(PORT, "{ port = var.pending }").data["port"].data.not_null


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (PORT, "[]"),
        (f"list({PORT})", "{ a = {} }"),
        (f"tuple([{PORT}])", "tolist([{}])"),
        ("object({ a = any })", "{}"),
    ],
)
def test_values_of_the_wrong_shape_are_refused(constraint, text):
    with pytest.raises(ConversionError, match="required"):
        converted(constraint, text)


def test_a_bare_map_holds_anything():
    assert parse_constraint(parse("map")).type == MapType(DYNAMIC)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"string"', "without quotes"),
        ("strng", 'Did you mean "string"'),
        ("string()", "no arguments"),
        ("list(map)", "one argument"),
        ("set", "one argument"),
        ("tuple(string)", "one argument"),
        ("list(optional(string))", "only for an attribute"),
        ("object({ a = string, a = bool })", "twice"),
        ("object({ a = optional() })", r"optional\(TYPE\)"),
        ('object({ a = optional(number, "x") })', "default does not fit"),
        ("object({ a = optional(number, var.x) })", "Variables not allowed"),
        ("var.kind", "keyword"),
    ],
)
def test_bad_constraints_are_explained(text, words):
    with pytest.raises(ConfigurationError, match=words):
        parse_constraint(parse(text))
