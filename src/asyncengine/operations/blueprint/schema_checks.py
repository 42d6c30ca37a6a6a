"""Checks of attribute names against a schema, which hold even where nothing is evaluated."""

from collections.abc import Iterator
from dataclasses import replace

from asyncengine.config.model import ResourceBlock
from asyncengine.diagnostics import Diagnostic, SourceRange, did_you_mean, warning
from asyncengine.language.scope import Reference
from asyncengine.operations.blueprint.items import ResourceItem
from asyncengine.schema.blocks import BlockSchema, Nesting
from asyncengine.values.value import Key, Path


def provider_arguments(schema: BlockSchema) -> BlockSchema:
    """The schema with nothing required: a missing argument is asked for when the provider is needed."""
    attributes = {
        name: replace(attribute, required=False, optional=True) if attribute.required else attribute
        for name, attribute in schema.attributes.items()
    }
    return replace(schema, attributes=attributes)


def check_ignored_paths(block: ResourceBlock, schema: BlockSchema) -> Iterator[Diagnostic]:
    for path, range in block.lifecycle.ignore_changes:
        yield from check_path(schema, path, range, block.address.type)
        attribute = schema.attributes.get(str(path[0])) if len(path) == 1 else None
        if attribute and attribute.computed and not attribute.optional:
            detail = f"Only the provider sets {path[0]}, so there is no configured value to ignore."
            yield warning("This ignore_changes entry has no effect", detail, range)


def check_resource_reference(reference: Reference, target: ResourceItem) -> Iterator[Diagnostic]:
    steps, repetition = reference.steps, target.block.repetition
    if steps and (repetition.count or repetition.for_each):
        if type(steps[0]) is str:
            argument, key = ("count", "count.index") if repetition.count else ("for_each", "each.key")
            detail = f"{reference} has {argument}, so pick an instance first: {reference}[{key}].{steps[0]}."
            yield Diagnostic("Missing instance key", detail, reference.range)
            return
        steps = steps[1:]
    elif steps and isinstance(steps[0], int | Key):
        return
    yield from check_path(target.schema.block, steps, reference.range, target.address.resource.type)


def check_path(schema: BlockSchema, path: Path, range: SourceRange, owner: str) -> Iterator[Diagnostic]:
    """Follows the path through nested blocks. What lies inside an attribute is left to evaluation."""
    while path and path[0] not in schema.attributes:
        name, path = str(path[0]), path[1:]
        nested = schema.blocks.get(name)
        if nested is None:
            hint = did_you_mean(name, [*schema.attributes, *schema.blocks])
            yield Diagnostic("Unknown attribute", f'{owner} has no attribute "{name}".{hint}', range)
            return
        if nested.nesting is Nesting.SET and path:
            detail = f'The "{name}" blocks form a set, whose elements have no index or name.'
            yield Diagnostic("Cannot index a set", detail, range)
            return
        if nested.nesting is Nesting.LIST and path and type(path[0]) is str:
            detail = f'The "{name}" blocks form a list: pick one first, as in {name}[0].{path[0]}.'
            yield Diagnostic("Missing block index", detail, range)
            return
        if nested.nesting in (Nesting.LIST, Nesting.MAP):
            path = path[1:]
        schema, owner = nested.block, f'The block "{name}"'
