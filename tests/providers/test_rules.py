import pytest

from asyncengine.providers.consistency import compatibility_problems, plan_problems
from asyncengine.providers.legacy import normalize
from asyncengine.providers.proposal import propose
from asyncengine.schema.blocks import AttributeSchema, BlockSchema
from asyncengine.schema.values import mark_sensitive
from asyncengine.values.python import UNKNOWN
from asyncengine.values.types import DYNAMIC, STRING, ListType, MapType, SetType
from asyncengine.values.value import Unknown, null, object_of, unknown
from tests.support.plugins import value_of
from tests.support.schemas import EVERYTHING


def holding(type, **flags):
    return BlockSchema({"it": AttributeSchema(type, optional=True, **flags)})


def test_set_elements_keep_what_was_computed_for_them():
    before = [{"given": str(index), "made": f"id{index}"} for index in range(2000)]
    written = [{"given": each["given"]} for each in before[1:]] + [{"given": "new"}]
    proposed = propose(
        EVERYTHING, value_of(EVERYTHING, set_block=before), value_of(EVERYTHING, set_block=written)
    )
    assert proposed == value_of(EVERYTHING, set_block=[*before[1:], {"given": "new"}])


@pytest.mark.parametrize(
    ("type", "bounds", "inside", "outside"),
    [
        (STRING, Unknown(not_null=True), "", None),
        (STRING, Unknown(prefix="arn:"), "arn:x", "x"),
        (ListType(STRING), Unknown(min_length=1), ["a"], []),
        (SetType(STRING), Unknown(max_length=1), ["a", UNKNOWN], ["a", "b"]),
    ],
)
def test_refinements_bind_the_result(type, bounds, inside, outside):
    block, planned = holding(type), object_of({"it": unknown(type, bounds)})
    assert not compatibility_problems(block, planned, value_of(block, it=inside))
    assert not compatibility_problems(block, planned, value_of(block, it=UNKNOWN))
    assert compatibility_problems(block, planned, value_of(block, it=outside))


def test_a_plan_may_drop_refinements():
    block, config = holding(STRING), object_of({"it": unknown(STRING, Unknown(prefix="a"))})
    assert not plan_problems(block, null(block.type), config, value_of(block, it=UNKNOWN))
    assert plan_problems(block, null(block.type), config, value_of(block, it="a"))


def test_a_write_only_attribute_is_planned_as_null():
    block = holding(STRING, write_only=True)
    config = value_of(block, it="hunter2")
    assert not plan_problems(block, null(block.type), config, value_of(block))
    assert plan_problems(block, null(block.type), config, config) == [
        "it is write-only, but the plan gives it a value."
    ]


@pytest.mark.parametrize(
    ("type", "planned", "actual", "compatible"),
    [
        (SetType(STRING), ["a", UNKNOWN], ["a"], True),
        (SetType(STRING), ["a", UNKNOWN], ["b", "c"], False),
        (SetType(STRING), [UNKNOWN], ["a", "b"], False),
        (ListType(STRING), ["a"], [UNKNOWN], False),
        (DYNAMIC, UNKNOWN, {"a": 1}, True),
        (DYNAMIC, {"a": 1}, {"a": "1"}, False),
        (DYNAMIC, [1], [True], False),
    ],
)
def test_what_was_known_must_stay(type, planned, actual, compatible):
    block = holding(type)
    problems = compatibility_problems(block, value_of(block, it=planned), value_of(block, it=actual))
    assert (not problems) is compatible


@pytest.mark.parametrize(("sensitive", "path"), [(False, 'it["k"]'), (True, "it")])
def test_the_keys_of_a_sensitive_map_are_not_named(sensitive, path):
    block = holding(MapType(STRING), sensitive=sensitive)
    planned, actual = value_of(block, it={"k": "a"}), value_of(block, it={"k": "b"})
    assert compatibility_problems(block, planned, actual) == [f"{path} has another value than was planned."]
    assert not compatibility_problems(block, mark_sensitive(block, planned), planned)


def test_null_collections_of_blocks_become_empty_and_unknown_ones_stay():
    sloppy = value_of(EVERYTHING, list_block=None, group_block=None, deep=[{"many": None}], set_block=UNKNOWN)
    tidy = value_of(EVERYTHING, deep=[{}], set_block=UNKNOWN)
    assert normalize(EVERYTHING, sloppy) == tidy
    assert normalize(EVERYTHING, tidy) is tidy
