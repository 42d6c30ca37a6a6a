"""The starting point of a provider's plan: the configuration, with computed attributes as they were."""

from collections.abc import Hashable

from asyncengine.schema.blocks import AttributeSchema, BlockSchema, NestedBlock, Nesting
from asyncengine.schema.nesting import SINGULAR, is_present, members, nested_parts, with_entries, with_items
from asyncengine.values.types import SetType
from asyncengine.values.value import NULL, Value, unknown


def propose(block: BlockSchema, prior: Value, config: Value) -> Value:
    """Both values are unmarked. Where nothing is carried over, the result is `config` itself."""
    if prior.data is None or prior is config or not is_present(config):
        return config
    written = config.data
    before = prior.data if prior.is_known else _unknown_parts(block)
    changes = {}
    for name, attribute in block.attributes.items():
        if written[name].data is None:
            if attribute.computed and not _was_configured(attribute, before[name]):
                changes[name] = before[name]
        elif attribute.nested is not None:
            changes[name] = _propose_nested(attribute.nested, before[name], written[name])
    for name, nested in block.blocks.items():
        changes[name] = _propose_nested(nested, before[name], written[name])
    return with_entries(config, changes)


def planned_data(block: BlockSchema, config: Value) -> Value:
    """What is known of a data source that will be read during the apply."""
    return propose(block, unknown(block.type), config)


def _unknown_parts(block: BlockSchema) -> dict[str, Value]:
    return {name: unknown(type) for name, type in block.type.attributes.items()}


def _propose_nested(nested: NestedBlock, prior: Value, config: Value) -> Value:
    block = nested.block
    if nested.nesting in SINGULAR:
        return propose(block, prior, config)
    if prior.data is None or not is_present(config) or not config.data:
        return config
    if nested.nesting is Nesting.MAP:
        by_key = prior.data if prior.is_known else {}
        entries = {key: propose(block, by_key.get(key, NULL), item) for key, item in config.data.items()}
        return with_entries(config, entries)
    earlier = list(prior.data) if prior.is_known else []
    if nested.nesting is Nesting.SET:
        earlier = _match_elements(block, earlier, config.data)
    # As in OpenTofu, an unknown prior makes the computed attributes unknown only inside a list.
    earlier += [NULL if prior.is_known else prior] * (len(config.data) - len(earlier))
    return with_items(config, [propose(block, *pair) for pair in zip(earlier, config.data, strict=False)])


def _was_configured(attribute: AttributeSchema, prior: Value) -> bool:
    """Whether a nested value holds something that no provider computes, so the user has just removed it."""
    return attribute.nested is not None and attribute.optional and _holds_uncomputed(attribute.nested, prior)


def _holds_uncomputed(nested: NestedBlock, value: Value) -> bool:
    for _, member in members(nested, value):
        if not is_present(member):
            continue
        for name, attribute in nested.block.attributes.items():
            part = member.data[name]
            if part.data is not None and not attribute.computed:
                return True
            if attribute.nested is not None and _holds_uncomputed(attribute.nested, part):
                return True
    return False


def _match_elements(block: BlockSchema, priors: list[Value], configs: tuple[Value, ...]) -> list[Value]:
    """For each configured element of a set, the first unclaimed prior one that it could have led to."""
    # Plain attributes must be equal, so grouping by them keeps a large set from costing its square.
    plain = [name for name, each in block.attributes.items() if not each.computed and each.nested is None]

    def group(element: Value) -> Hashable:
        return tuple([element.data[name] for name in plain]) if is_present(element) else None

    unclaimed: dict[Hashable, list[Value]] = {}
    for prior in priors:
        unclaimed.setdefault(group(prior), []).append(prior)
    matches = []
    for config in configs:
        candidates = unclaimed.get(group(config), [])
        index = next((i for i, prior in enumerate(candidates) if _could_lead_to(block, config, prior)), None)
        matches.append(NULL if index is None else candidates.pop(index))
    return matches


def _could_lead_to(block: BlockSchema, config: Value, prior: Value) -> bool:
    """Whether `prior` holds nothing but what `config` says and what a provider may have added."""
    if not is_present(prior) or config == prior:
        return True
    if not is_present(config):
        return False
    parts = nested_parts(block)
    for name, before in prior.data.items():
        written = config.data[name]
        if written == before:
            continue
        if isinstance(written.type, SetType):
            return False  # the elements of an inner set cannot be paired up in turn
        if name in parts:
            if not _members_could_lead_to(parts[name], written, before):
                return False
        elif not (block.attributes[name].computed and written.is_null):
            return False
    return True


def _members_could_lead_to(nested: NestedBlock, config: Value, prior: Value) -> bool:
    written = dict(members(nested, config))
    return all(
        steps in written and _could_lead_to(nested.block, written[steps], before)
        for steps, before in members(nested, prior)
    )
