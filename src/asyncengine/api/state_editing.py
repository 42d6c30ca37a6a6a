"""The operations that change the state, and no real object."""

from collections.abc import Callable
from typing import TypeVar

from asyncengine.addresses import Mode, ObjectAddress, parse_instance
from asyncengine.api.inspecting import snapshot
from asyncengine.api.operation import Operation
from asyncengine.api.planning import prepare
from asyncengine.api.results import State
from asyncengine.errors import ConfigurationError, StateError
from asyncengine.operations.planning.options import PlanOptions
from asyncengine.operations.planning.planner import prepare_walk
from asyncengine.state import model

T = TypeVar("T")


async def edit(
    operation: Operation, name: str, change: Callable[[model.State], T], *, dry_run: bool = False
) -> T:
    """Lets `change` work on a copy of the state, under the lock, and stores that unless it raises."""
    async with operation.session(name, write=not dry_run) as session:
        state = session.state.copy()
        result = change(state)
        if not dry_run:
            await session.replace(state)
        return result


async def import_resource(operation: Operation, text: str, import_id: str) -> State:
    address = parse_instance(text)
    options = PlanOptions(refresh=False, survey=True, imports={address: import_id})
    variables = await prepare(operation, options)
    module = operation.configuration.modules.get(address.block.module)
    if (
        address.resource.mode is not Mode.MANAGED
        or module is None
        or address.resource not in module.resources
    ):
        detail = f"Add a resource block for {address} first."
        raise ConfigurationError.of("The target of an import is not declared", detail)
    async with operation.session("import", write=True) as session:
        target = ObjectAddress(address)
        if target in session.state.objects:
            raise StateError.of(
                "Already managed", f"The state holds {address}. Use state rm to let go of it first."
            )
        walk, _ = await prepare_walk(
            operation.runtime, operation.configuration, session.state, variables, options
        )
        await walk.run()
        await session.replace(walk.context.state)
        session.settle([target])
        await session.save()
        return snapshot(operation, session)
