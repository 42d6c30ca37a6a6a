import random

from asyncengine.values.marks import mark_paths, marked_paths, unmarked, without_mark, without_own_marks
from asyncengine.values.paths import format_path, unknown_as_null, unknown_paths, value_at
from asyncengine.values.python import from_python
from asyncengine.values.sets import set_of
from asyncengine.values.types import STRING, MapType, ObjectType
from asyncengine.values.value import EPHEMERAL, SENSITIVE, Key, map_of, string, tuple_of, unknown
from tests.support.values import random_type, random_value


def test_marks_survive_as_paths():
    rng = random.Random(1)
    for _ in range(2000):
        value = random_value(rng, random_type(rng), unknowns=True, marks=True)
        paths = marked_paths(value)
        restored = mark_paths(unmarked(value), paths)
        assert (restored, restored.deep) == (value, value.deep)
        assert all(value_at(value, path).marks for path in paths)
        assert marked_paths(without_own_marks(value)) == tuple(filter(None, paths))
        assert bool(without_own_marks(value).deep_marks) == any(paths)


def test_unknowns_become_nulls():
    rng = random.Random(2)
    for _ in range(1000):
        value = random_value(rng, random_type(rng), unknowns=True, marks=True)
        assert bool(unknown_paths(value)) != value.is_wholly_known
        result = unknown_as_null(value)
        assert (result.type, unknown_paths(result)) == (value.type, ())
        assert marked_paths(result) == marked_paths(value)


def test_a_set_does_not_depend_on_the_order_of_its_items():
    rng = random.Random(3)
    for _ in range(500):
        kind = random_type(rng, 2)
        items = [random_value(rng, kind) for _ in range(6)]
        result = set_of(kind, items)
        assert result == set_of(kind, rng.sample(items * 2, 12))
        assert len(result.data) == len(set(items))


def test_paths_that_lead_nowhere_or_into_a_set():
    value = from_python({"names": {"a"}, "list": [1]})
    marked = mark_paths(value, [("names", 0), ("list", 5), ("list", 0, "x"), ("gone",)])
    assert marked_paths(marked) == (("names",),)
    assert value_at(value, ("list", -1)) is None


def test_a_path_passes_through_an_unknown_by_its_type():
    value = unknown(ObjectType({"tags": MapType(STRING)})).marked(SENSITIVE)
    assert value_at(value, ("tags", Key("a"))) == unknown(STRING).marked(SENSITIVE)
    assert value_at(value, ("other",)) is None


def test_one_mark_is_removed_at_a_time():
    value = tuple_of([string("a").marked(SENSITIVE | EPHEMERAL)])
    assert without_mark(value, EPHEMERAL) == tuple_of([string("a").marked(SENSITIVE)])


def test_map_steps_are_written_as_keys():
    value = from_python({"a": [map_of(STRING, {"k": string("x").marked(SENSITIVE)})]})
    assert [format_path(path) for path in marked_paths(value)] == ['a[0]["k"]']
