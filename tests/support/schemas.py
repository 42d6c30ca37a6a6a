"""A schema with every kind of nesting, and seeded random values of it."""

from asyncengine.schema.blocks import AttributeSchema, BlockSchema, NestedBlock, Nesting
from asyncengine.schema.nesting import SINGULAR, is_present
from asyncengine.values.sets import set_of
from asyncengine.values.types import STRING, SetType
from asyncengine.values.value import list_of, map_of, null, object_of, string, unknown

OPTIONAL = AttributeSchema(STRING, optional=True)
COMPUTED = AttributeSchema(STRING, computed=True)
EITHER = AttributeSchema(STRING, optional=True, computed=True)
LEAF = BlockSchema({"given": OPTIONAL, "either": EITHER, "made": COMPUTED})


def nested_attribute(block, nesting, **flags):
    return AttributeSchema(nesting.wrap(block.type), nested=NestedBlock(block, nesting), **flags)


def _branch(nesting):
    inner = {"inner": nested_attribute(LEAF, nesting, optional=True, computed=True)}
    return BlockSchema({**LEAF.attributes, **inner})


_ATTRIBUTE_NESTINGS = (Nesting.SINGLE, Nesting.LIST, Nesting.SET, Nesting.MAP)
_DEEP = BlockSchema(
    {**LEAF.attributes, "names": AttributeSchema(SetType(STRING), optional=True, computed=True)},
    {"one": NestedBlock(LEAF, Nesting.SINGLE), "many": NestedBlock(LEAF, Nesting.LIST)},
)
EVERYTHING = BlockSchema(
    {
        "name": OPTIONAL,
        **LEAF.attributes,
        **{f"{each}_plain": nested_attribute(LEAF, each, optional=True) for each in _ATTRIBUTE_NESTINGS},
        **{
            f"{each}_either": nested_attribute(_branch(each), each, optional=True, computed=True)
            for each in _ATTRIBUTE_NESTINGS
        },
    },
    {
        **{f"{each}_block": NestedBlock(LEAF, each) for each in Nesting},
        "deep": NestedBlock(_DEEP, Nesting.SET),
    },
)


def random_object(rng, block, *, configured, unknowns=0.0):
    parts = {
        name: _random_attribute(rng, each, configured, unknowns) for name, each in block.attributes.items()
    }
    parts |= {name: _random_nested(rng, each, configured, unknowns) for name, each in block.blocks.items()}
    return object_of(parts)


def _random_attribute(rng, attribute, configured, unknowns):
    if rng.random() < 0.4 or (configured and not attribute.optional):
        return null(attribute.type)
    if rng.random() < unknowns:
        return unknown(attribute.type)
    if attribute.nested:
        return _random_nested(rng, attribute.nested, configured, unknowns)
    text = string(rng.choice("ab"))
    return text if attribute.type is STRING else set_of(STRING, [text])


def _random_nested(rng, nested, configured, unknowns):
    count = 1 if nested.nesting is Nesting.GROUP else rng.randrange(3)
    items = [random_object(rng, nested.block, configured=configured, unknowns=unknowns) for _ in range(count)]
    if nested.nesting in SINGULAR:
        return items[0] if items else null(nested.type)
    return _collect(nested, items, rng.sample("xyz", count))


def _collect(nested, items, keys):
    if nested.nesting is Nesting.MAP:
        return map_of(nested.block.type, dict(zip(keys, items, strict=True)))
    return (set_of if nested.nesting is Nesting.SET else list_of)(nested.block.type, items)


def mutated(rng, block, value, *, unknowns=0.0):
    """The object with one part, at any depth, drawn afresh."""
    name = rng.choice([each for each in block.type.attributes if each != "name"])
    attribute, part = block.attributes.get(name), value.data[name]
    nested = attribute.nested if attribute else block.blocks[name]
    if nested and is_present(part) and part.data and rng.random() < 0.7:
        part = _mutated_member(rng, nested, part, unknowns)
    elif attribute:
        part = _random_attribute(rng, attribute, False, unknowns)
    else:
        part = _random_nested(rng, nested, False, unknowns)
    return object_of({**value.data, name: part})


def _mutated_member(rng, nested, value, unknowns):
    if nested.nesting in SINGULAR:
        return mutated(rng, nested.block, value, unknowns=unknowns)
    items = list(value.data.values() if nested.nesting is Nesting.MAP else value.data)
    index = rng.randrange(len(items))
    items[index] = mutated(rng, nested.block, items[index], unknowns=unknowns)
    return _collect(nested, items, value.data)
