"""Reading and rebuilding the objects inside a nested block or attribute, whatever its nesting."""

from collections.abc import Callable, Iterable

from asyncengine.schema.blocks import BlockSchema, NestedBlock, Nesting
from asyncengine.values.sets import set_of
from asyncengine.values.types import ListType, MapType, ObjectType, SetType, TupleType
from asyncengine.values.value import Key, Path, Unknown, Value, mapping, object_of, sequence, tuple_of

SINGULAR = (Nesting.SINGLE, Nesting.GROUP)


def is_present(value: Value) -> bool:
    """Known and not null, so that it has parts to look at."""
    return value.data is not None and type(value.data) is not Unknown


def nested_parts(block: BlockSchema) -> dict[str, NestedBlock]:
    """The nested blocks, and the attributes that have attributes of their own."""
    parts = {name: each.nested for name, each in block.attributes.items() if each.nested is not None}
    return parts | dict(block.blocks)


def members(nested: NestedBlock, value: Value) -> Iterable[tuple[Path, Value]]:
    """Each object inside, with the steps that lead to it."""
    if not is_present(value):
        return ()
    if nested.nesting in SINGULAR:
        return [((), value)]
    if type(value.data) is dict:
        return [((Key(key),), item) for key, item in value.data.items()]
    return [((index,), item) for index, item in enumerate(value.data)]


def map_members(nested: NestedBlock, value: Value, change: Callable[[Value], Value]) -> Value:
    if not is_present(value):
        return value
    if nested.nesting in SINGULAR:
        return change(value)
    if type(value.data) is dict:
        return with_entries(value, {key: change(item) for key, item in value.data.items()})
    return with_items(value, [change(item) for item in value.data])


def with_entries(value: Value, changes: dict[str, Value]) -> Value:
    """The object or map with some entries replaced; the very same value if none differs."""
    data = value.data
    retyped = changed = False
    for name, item in changes.items():
        old = data[name]
        if item is not old:
            changed = True
            retyped = retyped or (item.type is not old.type and item.type != old.type)
    if not changed:
        return value
    entries = {**data, **changes}
    if not retyped:
        return mapping(value.type, entries).marked(value.marks)
    types = {item.type for item in entries.values()}
    if isinstance(value.type, ObjectType) or len(types) > 1:
        return object_of(entries).marked(value.marks)
    return mapping(MapType(types.pop()), entries).marked(value.marks)


def with_items(value: Value, items: list[Value]) -> Value:
    """The list, tuple or set with all its items replaced; the very same value if none differs."""
    if all(new is old for new, old in zip(items, value.data, strict=True)):
        return value
    element = items[0].type
    if isinstance(value.type, SetType):
        rebuilt = set_of(element, items)
    elif isinstance(value.type, TupleType) or any(item.type != element for item in items):
        rebuilt = tuple_of(items)
    else:
        rebuilt = sequence(ListType(element), items)
    return rebuilt.marked(value.marks)
