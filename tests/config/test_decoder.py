import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncengine.config.decoder import compile_body
from asyncengine.diagnostics import SourceFile, SourceRange
from asyncengine.errors import ConfigurationError
from asyncengine.schema.blocks import AttributeSchema, BlockSchema, NestedBlock, Nesting
from asyncengine.syntax.api import parse_file
from asyncengine.values.marks import marked_paths
from asyncengine.values.msgpack_codec import from_msgpack, to_msgpack
from asyncengine.values.python import UNKNOWN, from_python, to_python
from asyncengine.values.types import DYNAMIC, NUMBER, STRING, ListType, ObjectType, SetType
from asyncengine.values.value import SENSITIVE, unknown
from tests.support.configs import Variables


def optional(type):
    return AttributeSchema(type, optional=True)


LEAF = BlockSchema({"n": optional(NUMBER)})
INNER = NestedBlock(
    BlockSchema({"a": AttributeSchema(STRING, required=True), "b": optional(NUMBER)}), Nesting.LIST
)
STEP = BlockSchema({"n": optional(NUMBER), "at": AttributeSchema(NUMBER, required=True)})
SCHEMA = BlockSchema(
    {
        "name": optional(STRING),
        "anything": optional(DYNAMIC),
        "id": AttributeSchema(STRING, computed=True),
        "nested": AttributeSchema(INNER.type, optional=True, nested=INNER),
        "legacy": optional(SetType(ObjectType({"n": NUMBER, "inner": ListType(LEAF.type)}))),
    },
    {
        **{nesting.value: NestedBlock(LEAF, nesting) for nesting in Nesting},
        "outer": NestedBlock(BlockSchema({}, {"pair": NestedBlock(LEAF, Nesting.LIST, 1, 2)}), Nesting.LIST),
        "loose": NestedBlock(BlockSchema({"x": optional(DYNAMIC)}), Nesting.LIST),
        "run": NestedBlock(STEP, Nesting.LIST, position="at"),
        "copy": NestedBlock(STEP, Nesting.LIST, position="at"),
    },
)


def compiled(text, name="main.tf"):
    file = SourceFile(name, text.replace(";", "\n"))
    return compile_body(parse_file(file), SCHEMA, SourceRange(file, 0, 1))


def decode(text, **variables):
    value = compiled(text).evaluate(Variables(**variables))
    if not value.deep_marks:
        assert from_msgpack(to_msgpack(value, SCHEMA.type), SCHEMA.type) == value
    return to_python(value)


def dynamic(type, content, extra="", over="var.v"):
    return f'dynamic "{type}" {{;for_each={over};{extra};content {{;{content};}};}};'


def test_what_is_left_out():
    assert decode("") == {
        **dict.fromkeys(("name", "anything", "id", "nested", "legacy", "single")),
        **{name: [] for name in ("list", "set", "outer", "loose", "run", "copy")},
        "group": {"n": None},
        "map": {},
    }


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("name=var.v[0]", "name", "1"),
        ("anything={a=var.v}", "anything", {"a": [1, 2]}),
        ("id=null", "id", None),
        ("nested=[{a=1}]", "nested", [{"a": "1", "b": None}]),
        ('single {n="1"}', "single", {"n": 1}),
        ("set {n=2};set {n=var.v[0]};set {n=1}", "set", [{"n": 1}, {"n": 2}]),
        (
            'map "a" {n=1};' + dynamic("map", "n=map.key", "labels=[map.value]"),
            "map",
            {"a": {"n": 1}, "1": {"n": 0}, "2": {"n": 1}},
        ),
        ('loose {x=1};loose {x="a"}', "loose", [{"x": 1}, {"x": "a"}]),
        ("legacy {;inner {n=1};}", "legacy", [{"n": None, "inner": [{"n": 1}]}]),
        ("legacy=[]", "legacy", []),
        (dynamic("legacy", "n=legacy.value"), "legacy", [{"n": 1, "inner": None}, {"n": 2, "inner": None}]),
        (dynamic("legacy", "n=1", over="[]"), "legacy", None),
        (dynamic("single", "n=1", over="{}"), "single", None),
        (dynamic("list", 'n="never a number"', over="[]"), "list", []),
        (dynamic("list", "n=list.key", over="toset([7])"), "list", [{"n": 7}]),
        (
            dynamic("outer", dynamic("pair", "n=o.value*10+pair.value", over="[o.key]"), "iterator=o"),
            "outer",
            [{"pair": [{"n": 10}]}, {"pair": [{"n": 21}]}],
        ),
    ],
)
def test_values(text, name, expected):
    assert decode(text, v=[1, 2])[name] == expected


def test_json_reads_like_native_syntax():
    document = {
        "name": "n${var.v[0]}",
        "list": [{"n": 0}],
        "map": {"a": {"n": 1}},
        "dynamic": {"list": {"for_each": "${var.v}", "iterator": "i", "content": {"n": "${i.value}"}}},
    }
    native = 'name="n1";list {n=0};map "a" {n=1};list {n=1}'
    assert compiled(json.dumps(document), "a.json").evaluate(Variables(v=[1])) == compiled(native).evaluate(
        None
    )


def test_iterators_are_not_references():
    body = compiled(
        "name=provider::a::f(var.a);"
        + dynamic("outer", dynamic("pair", "n=outer.key+var.n", over="outer.value"))
    )
    assert sorted(map(str, body.references)) == ["var.a", "var.n", "var.v"]
    assert [each.name for each in body.provider_functions] == ["f"]


def test_instances_do_not_share_results():
    body = compiled("name=var.v;list {n=var.v}")
    results = [body.evaluate(Variables(v=n)) for n in (1, 2)]
    assert [(to_python(each)["name"], to_python(each)["list"]) for each in results] == [
        ("1", [{"n": 1}]),
        ("2", [{"n": 2}]),
    ]


def test_an_impure_call_is_not_folded():
    assert decode("name=timestamp()")["name"] is UNKNOWN


def test_an_unknown_for_each():
    text = "list {n=1};" + "".join(dynamic(type, "n=1") for type in ("list", "set", "single", "legacy"))
    value = decode(text + f"outer {{;{dynamic('pair', '')}}}", v=unknown())
    assert [value[name] for name in ("list", "set", "legacy")] == [UNKNOWN] * 3
    assert (value["single"], value["outer"]) == ({"n": UNKNOWN}, [{"pair": UNKNOWN}])


def test_a_sensitive_for_each_marks_the_arguments_of_its_blocks():
    text = "list {n=0};" + dynamic("list", "n=5") + dynamic("set", "n=set.value")
    value = compiled(text).evaluate(Variables(v=from_python([1]).marked(SENSITIVE)))
    assert set(marked_paths(value)) == {("list", 1, "n"), ("set",)}


@given(st.lists(st.tuples(st.sampled_from(["run", "copy", "list"]), st.none() | st.integers(0, 3))))
def test_positions_count_across_types_in_written_order(blocks):
    text = "".join(
        f"{type} {{}};" if count is None else dynamic(type, "", over=f"range({count})")
        for type, count in blocks
    )
    order = [type for type, count in blocks if type != "list" for _ in range(1 if count is None else count)]
    value = decode(text)
    for type in ("run", "copy"):
        assert [each["at"] for each in value[type]] == [at for at, each in enumerate(order) if each == type]


def test_positions_after_an_unknown_number_of_blocks_are_unknown():
    value = decode("run {};" + dynamic("copy", "") + "run {}", v=unknown())
    assert [each["at"] for each in value["run"]] == [0, UNKNOWN]


def test_every_fault_of_structure_is_reported_at_once():
    text = "nmae=1;list=[];name {};outer {};single {};single {};run {at=1};anything=var;" + dynamic("lst", "")
    with pytest.raises(ConfigurationError) as caught:
        compiled(text)
    found = {each.range.line: each.detail for each in caught.value.diagnostics}
    expected = {
        1: '"name"?',
        2: "a block",
        3: "an argument",
        4: "pair",
        6: "most 1",
        7: "order",
        8: "var",
        9: '"list"?',
    }
    assert {line: word in found[line] for line, word in expected.items()} == dict.fromkeys(found, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (";name=[1]", "main.tf:2.*name.*string"),
        ("name=[1];list {n=true}", "(?s)main.tf:1.*main.tf:2"),
        ('id="mine"', "provider decides"),
        ("nested=[{b=1}]", '"a" is required'),
        ("legacy=[];legacy {}", "twice"),
        ('map "a" {};map "a" {}', "label"),
        ("map {}", "label"),
        (dynamic("map", ""), "label"),
        (dynamic("map", "", 'labels=["same"]'), "label"),
        (dynamic("map", "", 'labels=[sensitive("a")]'), "sensitive"),
        (dynamic("list", "", over="null"), "main.tf:2.*null"),
        (dynamic("list", "", over="timestamp()"), "main.tf:2.*string"),
        (dynamic("list", "", 'iterator="i"'), "iterator"),
        ('dynamic "list" {for_each=[]}', "content"),
        ('dynamic "list" {;content {};}', "for_each"),
        (dynamic("single", ""), "Too many single"),
        (f"outer {{;{dynamic('pair', '')}}}", "Too many pair"),
        (f"outer {{;{dynamic('pair', '', over='[]')}}}", "Too few pair"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ConfigurationError, match=message):
        decode(text, v=[1, 2, 3])


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ((), 1),
        (("id",), 1),
        (("anything", "k", 0), 2),
        (("list",), 3),
        (("list", 1), 4),
        (("list", 1, "n"), 5),
        (("map", "b", "n"), 9),
        (("single", "n"), 12),
    ],
)
def test_the_place_of_a_path(path, line):
    body = compiled(';anything={};list {};list {;n=1;};map "a" {};map "b" {;n=1;};single {;n=1;}')
    assert body.range_of(path).line == line
