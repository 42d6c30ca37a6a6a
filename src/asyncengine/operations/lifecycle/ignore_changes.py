"""`ignore_changes`: a configuration that says what the object already has, where told to."""

from asyncengine.config.model import Lifecycle
from asyncengine.schema.blocks import BlockSchema
from asyncengine.schema.values import without_computed
from asyncengine.values.paths import value_at
from asyncengine.values.types import ListType, MapType, ObjectType, TupleType
from asyncengine.values.value import Path, Value, mapping, object_of, sequence, tuple_of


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
    if not config.is_known:
        return config
    if isinstance(config.type, MapType) and not rest:
        return _restored_key(config, prior, str(step))
    ours, theirs = value_at(config, (step,)), value_at(prior, (step,))
    if ours is None or theirs is None:
        return config
    return _with_element(config, step, _restored(ours, theirs, rest))


def _restored_key(config: Value, prior: Value, key: str) -> Value:
    """An ignored key of a map neither changes, appears nor vanishes."""
    if not (prior.is_null or isinstance(prior.type, MapType)):
        return config
    entries = dict(config.data or {})
    if key in (prior.data or {}):
        if prior.type != config.type:
            return config
        entries[key] = prior.data[key].marked(prior.marks)
    else:
        entries.pop(key, None)
    if not entries and (config.is_null or prior.is_null) and entries != config.data:
        return prior if prior.is_null and config.data else config
    return mapping(config.type, entries).marked(config.marks)


def _with_element(container: Value, step: str | int, element: Value) -> Value:
    type = container.type
    if isinstance(type, ListType | MapType) and element.type != type.element:
        return container
    if isinstance(type, ObjectType | MapType):
        entries = {**container.data, str(step): element}
        changed = object_of(entries) if isinstance(type, ObjectType) else mapping(type, entries)
    elif isinstance(type, ListType | TupleType):
        items = list(container.data)
        items[int(step)] = element
        changed = tuple_of(items) if isinstance(type, TupleType) else sequence(type, items)
    else:
        return container
    return changed.marked(container.marks)
