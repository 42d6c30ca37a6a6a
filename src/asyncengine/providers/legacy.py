"""The old SDK may give null for a collection of blocks, where the rules ask for an empty one."""

from asyncengine.schema.blocks import BlockSchema, NestedBlock, Nesting
from asyncengine.schema.nesting import is_present, map_members, with_entries
from asyncengine.schema.values import no_blocks
from asyncengine.values.types import DYNAMIC
from asyncengine.values.value import Value


def normalize(block: BlockSchema, value: Value) -> Value:
    """Unknown collections stay unknown: the SDK would take a placeholder for a block to create."""
    if not block.blocks or not is_present(value):
        return value
    changes = {name: _normalize_blocks(nested, value.data[name]) for name, nested in block.blocks.items()}
    return with_entries(value, changes)


def _normalize_blocks(nested: NestedBlock, value: Value) -> Value:
    # The old SDK has neither maps of blocks nor attributes of any type.
    if value.data == () or nested.nesting is Nesting.MAP or nested.type is DYNAMIC:
        return value
    if value.data is None and nested.nesting is not Nesting.SINGLE:
        return no_blocks(nested)
    return map_members(nested, value, lambda member: normalize(nested.block, member))
