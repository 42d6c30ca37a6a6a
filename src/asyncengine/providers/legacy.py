"""The old SDK gives null or unknown for collections of blocks, where the rules allow neither."""

from asyncengine.schema.blocks import BlockSchema, NestedBlock, Nesting
from asyncengine.schema.nesting import map_members, with_entries
from asyncengine.schema.values import no_blocks
from asyncengine.values.sets import set_of
from asyncengine.values.types import DYNAMIC
from asyncengine.values.value import Value, list_of, object_of, unknown


def normalize(block: BlockSchema, value: Value) -> Value:
    """A null collection of blocks becomes empty; an unknown one, a single block of unknown attributes."""
    if value.data is None:
        return value
    if not value.is_known:
        return _placeholder(block)
    if not block.blocks:
        return value
    changes = {name: _normalize_blocks(nested, value.data[name]) for name, nested in block.blocks.items()}
    return with_entries(value, changes)


def _normalize_blocks(nested: NestedBlock, value: Value) -> Value:
    # The old SDK has neither maps of blocks nor attributes of any type.
    if value.data == () or nested.nesting is Nesting.MAP or nested.type is DYNAMIC:
        return value
    if value.data is None:
        return value if nested.nesting is Nesting.SINGLE else no_blocks(nested)
    if not value.is_known:
        return _placeholders(nested)
    return map_members(nested, value, lambda member: normalize(nested.block, member))


def _placeholder(block: BlockSchema) -> Value:
    parts = {name: unknown(attribute.type) for name, attribute in block.attributes.items()}
    return object_of(parts | {name: _placeholders(nested) for name, nested in block.blocks.items()})


def _placeholders(nested: NestedBlock) -> Value:
    if nested.nesting is Nesting.MAP:
        return no_blocks(nested)
    one = _placeholder(nested.block)
    if nested.nesting is Nesting.LIST:
        return list_of(one.type, [one])
    return set_of(one.type, [one]) if nested.nesting is Nesting.SET else one
