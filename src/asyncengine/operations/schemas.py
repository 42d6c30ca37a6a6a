"""Gathers the schemas that a plan or a state needs in order to be shown."""

from asyncengine.addresses import Mode, ProviderAddress, ProviderSource
from asyncengine.config.configuration import Configuration
from asyncengine.graph.sharing import off_loop
from asyncengine.operations.blueprint.blueprint import Blueprint
from asyncengine.operations.provider_pool import ProviderPool
from asyncengine.operations.spelling import Spelling
from asyncengine.plans.model import Schemas
from asyncengine.schema.blocks import ResourceSchema
from asyncengine.state.model import State


async def schemas_for(
    providers: ProviderPool, configuration: Configuration, state: State, blueprint: Blueprint | None = None
) -> Schemas:
    """A provider that the state spells with another host is there under both spellings."""
    spelling = await off_loop(len(state.objects), Spelling, configuration, state)
    loaded = await providers.schemas(spelling.sources)
    schemas: dict[tuple[ProviderSource, Mode, str], ResourceSchema] = {}
    for provider, mode, type in await off_loop(len(state.objects), _types_in, state):
        ours = spelling.configured(provider).source
        if schema := loaded[ours].types(mode).get(type):
            schemas[ours, mode, type] = schemas[provider.source, mode, type] = schema
    for item in blueprint.resources.values() if blueprint else ():
        mode, type, _ = item.address.resource
        for provider in (item.provider.address, spelling.stored(item.provider.address)):
            schemas[provider.source, mode, type] = item.schema
    return schemas


def _types_in(state: State) -> set[tuple[ProviderAddress, Mode, str]]:
    return {(stored.provider, *address.instance.resource[:2]) for address, stored in state.objects.items()}
