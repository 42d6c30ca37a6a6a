import random

import pytest

from asyncengine.values.convert import ConversionError, convert
from asyncengine.values.equality import equals, same
from asyncengine.values.marks import unmarked
from asyncengine.values.python import from_python
from asyncengine.values.types import DYNAMIC, NUMBER, STRING, ListType, MapType, ObjectType, SetType
from asyncengine.values.unify import conforms, converted_type, unify
from asyncengine.values.value import SENSITIVE, Unknown, null, unknown
from tests.support.values import random_type, random_value


def test_a_conversion_gives_the_type_asked_for_and_is_then_settled():
    rng = random.Random(1)
    converted = 0
    for _ in range(10_000):
        source, target = random_type(rng, 2), random_type(rng, 2)
        value = random_value(rng, source, unknowns=True, marks=True)
        try:
            result = convert(value, target)
        except ConversionError:
            continue
        converted += 1
        assert result.type == target
        assert convert(result, target) is result
        assert result.marks & value.marks == value.marks
        assert unmarked(result) == convert(unmarked(value), target)
    assert converted > 1000


def test_every_type_converts_to_the_unified_one_in_either_order():
    rng = random.Random(2)
    unified = 0
    for _ in range(10_000):
        types = [random_type(rng, 2), random_type(rng, 2)]
        common = unify(types)
        assert (common is None) == (unify(types[::-1]) is None)
        if common is not None:
            unified += 1
            assert all(converted_type(each, common) == common for each in types)
    assert unified > 1000


def test_equality_agrees_with_identity_and_never_guesses():
    rng = random.Random(3)
    for _ in range(3000):
        kind = random_type(rng, 2)
        a, b = (random_value(rng, kind, unknowns=True, marks=True) for _ in range(2))
        verdict = equals(a, b)
        assert verdict == equals(b, a)
        assert verdict.marks == a.deep_marks | b.deep_marks
        assert same(a, b) == (verdict.data is True) == (a.is_wholly_known and unmarked(a) == unmarked(b))
        assert equals(a, a).data is not False


def test_an_error_says_where():
    kind = MapType(ListType(ObjectType({"port": NUMBER})))
    value = from_python({"web": [{"port": 1}, {"port": "http"}]})
    with pytest.raises(ConversionError, match=r'^at \["web"\]\[1\]\.port, a number is required') as raised:
        convert(value, kind)
    assert raised.value.path == ("web", 1, "port")
    assert "http" not in str(raised.value)


def test_an_error_keeps_the_keys_of_a_sensitive_map_to_itself():
    with pytest.raises(ConversionError) as raised:
        convert(from_python({"hunter2": "x"}).marked(SENSITIVE), MapType(NUMBER))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("absent", [null, unknown])
def test_absent_values_convert_by_type_alone(absent):
    optional = ObjectType({"a": STRING}, frozenset("a"))
    assert convert(absent(DYNAMIC), optional).type == ObjectType({"a": STRING})
    assert convert(absent(SetType(NUMBER)), ListType(DYNAMIC)).type == ListType(NUMBER)
    with pytest.raises(ConversionError):
        convert(absent(STRING), ListType(STRING))


def test_an_unknown_list_may_shrink_as_a_set():
    pending = unknown(ListType(STRING), Unknown(True, min_length=3, max_length=5))
    assert convert(pending, SetType(STRING)).data == Unknown(True, min_length=1, max_length=5)


def test_conforming_converts_nothing():
    assert conforms(ObjectType({"a": ListType(STRING)}), ObjectType({"a": ListType(DYNAMIC)}))
    assert not conforms(NUMBER, STRING)
    assert not conforms(SetType(STRING), ListType(STRING))
    assert not conforms(ObjectType({"a": STRING}), ObjectType({}))


def test_objects_that_differ_only_deep_inside_hash_apart():
    # Otherwise gathering the distinct types of a large collection would take quadratic time.
    assert len({hash(ObjectType({"tags": ObjectType({str(n): STRING})})) for n in range(100)}) == 100
