import random

import pytest

from asyncengine.schema.blocks import AttributeSchema, BlockSchema, NestedBlock, Nesting
from asyncengine.schema.json import block_from_json, block_to_json
from asyncengine.schema.values import (
    coerce,
    empty_value,
    filled_write_only_paths,
    mark_sensitive,
    without_computed,
    without_write_only,
    write_only_paths,
)
from asyncengine.values.convert import ConversionError
from asyncengine.values.marks import mark_paths, marked_paths, unmarked
from asyncengine.values.python import UNKNOWN, from_python, to_python
from asyncengine.values.types import DYNAMIC, NUMBER, STRING
from asyncengine.values.value import EPHEMERAL
from tests.support.plugins import value_of
from tests.support.schemas import EVERYTHING, LEAF, nested_attribute, random_object

SECRETS = BlockSchema(
    {
        "token": AttributeSchema(STRING, optional=True, sensitive=True),
        "once": AttributeSchema(STRING, optional=True, write_only=True),
    }
)
VAULT = BlockSchema(
    {**SECRETS.attributes, "nested": nested_attribute(SECRETS, Nesting.LIST, optional=True)},
    {each.value: NestedBlock(SECRETS, each) for each in Nesting},
)


def test_an_empty_block_has_empty_collections_and_a_group():
    nothing = {"token": None, "once": None}
    expected = {**nothing, "nested": None, "single": None, "group": nothing, "list": [], "set": [], "map": {}}
    assert to_python(empty_value(VAULT)) == expected
    assert empty_value(VAULT).type == VAULT.type


def test_sensitive_attributes_are_marked_at_any_depth():
    value = value_of(VAULT, nested=[{}, None], list=UNKNOWN, set=[{"token": "a"}], map={"k": {}})
    marked = mark_sensitive(VAULT, value)
    expected = {("token",), ("nested", 0, "token"), ("group", "token"), ("set",), ("map", "k", "token")}
    assert set(marked_paths(marked)) == expected
    assert unmarked(marked) == value


def test_write_only_attributes_are_found_and_dropped_with_their_marks():
    value = mark_paths(value_of(VAULT, once="a", list=[{"once": "b"}]), [("list", 0, "once")], EPHEMERAL)
    assert set(write_only_paths(VAULT, value)) == {("once",), ("group", "once"), ("list", 0, "once")}
    assert set(filled_write_only_paths(VAULT, value)) == {("once",), ("list", 0, "once")}
    assert without_write_only(VAULT, value) == value_of(VAULT, list=[{}])


def test_only_attributes_that_cannot_be_configured_count_as_computed():
    value = value_of(EVERYTHING, either="a", made="b", set_block=[{"made": "c"}, {"made": "d"}])
    assert without_computed(EVERYTHING, value) == value_of(EVERYTHING, either="a", set_block=[{}])


@pytest.mark.parametrize("seed", range(20))
def test_values_that_need_no_change_get_none(seed):
    value = random_object(random.Random(seed), EVERYTHING, configured=True, unknowns=0.1)
    for change in (mark_sensitive, without_write_only, without_computed):
        assert change(EVERYTHING, value) is value
    assert coerce(EVERYTHING, value) == value


def test_blocks_of_any_type_may_differ():
    loose = BlockSchema({"value": AttributeSchema(DYNAMIC, optional=True, sensitive=True)})
    block = BlockSchema(
        blocks={"list": NestedBlock(loose, Nesting.LIST), "map": NestedBlock(loose, Nesting.MAP)}
    )
    given = {"list": [{"value": 1}, {"value": "a"}], "map": {"k": {"value": True}}}
    marked = mark_sensitive(block, value_of(block, **given))
    assert to_python(unmarked(marked)) == given
    assert len(marked_paths(marked)) == 3


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ({}, ()),
        ({"size": 1, "extra": 1}, ()),
        ({"size": "big"}, ("size",)),
        ({"size": 1, "leaf": [1]}, ("leaf", 0)),
    ],
)
def test_coercion_says_where_it_failed(given, path):
    block = BlockSchema(
        {"size": AttributeSchema(NUMBER, required=True)}, {"leaf": NestedBlock(LEAF, Nesting.LIST)}
    )
    with pytest.raises(ConversionError) as caught:
        coerce(block, from_python(given))
    assert caught.value.path == path


@pytest.mark.parametrize("block", [EVERYTHING, VAULT])
def test_a_schema_survives_json(block):
    restored = block_from_json(block_to_json(block))
    assert (restored.type, block_to_json(restored)) == (block.type, block_to_json(block))
