"""`ignore_changes`: a configuration that says what the object already has, where told to."""

from asyncengine.config.model import Lifecycle
from asyncengine.schema.blocks import BlockSchema
from asyncengine.schema.values import without_computed
from asyncengine.values.marks import without_own_marks
from asyncengine.values.paths import exact_value_at
from asyncengine.values.types import ListType, MapType, ObjectType, TupleType
from asyncengine.values.value import Key, Path, Value, mapping, object_of, sequence, tuple_of


def ignoring_changes(lifecycle: Lifecycle, schema: BlockSchema | None, prior: Value, config: Value) -> Value:
    """Without a schema, `config` is a planned object, which may keep computed attributes."""
    if prior.is_null:
        return config
    if lifecycle.ignore_all_changes:
        return without_computed(schema, prior) if schema else prior
    for path, _ in lifecycle.ignore_changes:
        attribute = schema.attributes.get(str(path[0])) if schema else None
        if not (attribute and attribute.computed and not attribute.optional):
            config = _restored(config, prior, path)
    return config


def _restored(config: Value, prior: Value, path: Path) -> Value:
    if not path:
        return prior
    step, rest = path[0], path[1:]
    if isinstance(step, Key) and not rest:
        # As in OpenTofu, a last key on anything but a map stands for the whole value.
        return _restored_key(config, prior, str(step)) if isinstance(config.type, MapType) else prior
    ours, theirs = (exact_value_at(without_own_marks(each), (step,)) for each in (config, prior))
    if ours is None or theirs is None or not config.is_known:
        return config
    return _with_element(config, step, _restored(ours, _still_hidden(theirs, prior, config), rest))


def _still_hidden(element: Value, prior: Value, config: Value) -> Value:
    """What is kept out of a sensitive value stays sensitive, unless its new container sees to that."""
    return element.marked(prior.marks & ~config.marks)


def _restored_key(config: Value, prior: Value, key: str) -> Value:
    """An ignored key of a map neither changes, appears nor vanishes."""
    if not config.is_known:
        return config
    entries = dict(config.data or {})
    if type(prior.data) is dict and key in prior.data:
        entries[key] = _still_hidden(prior.data[key], prior, config)
    else:
        entries.pop(key, None)
    assert isinstance(config.type, MapType)
    if (config.is_null and not entries) or (key in entries and entries[key].type != config.type.element):
        return config
    return mapping(config.type, entries).marked(config.marks)


def _with_element(container: Value, step: str | int, element: Value) -> Value:
    type = container.type
    if isinstance(type, ListType | MapType) and element.type != type.element:
        return container
    if isinstance(type, ObjectType | MapType):
        entries = {**container.data, str(step): element}
        changed = object_of(entries) if isinstance(type, ObjectType) else mapping(type, entries)
    else:
        items = list(container.data)
        items[int(step)] = element
        changed = tuple_of(items) if isinstance(type, TupleType) else sequence(type, items)
    return changed.marked(container.marks)
