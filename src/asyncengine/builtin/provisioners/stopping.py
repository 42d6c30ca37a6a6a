"""Ending a provisioner's work when the run is stopped."""

from collections.abc import Awaitable, Callable

import anyio

from asyncengine.errors import ProviderError
from asyncengine.graph.stop import StopContext


async def finishes_before_stop(stop: StopContext, work: Callable[[], Awaitable[None]]) -> bool:
    """Does the work, and cancels it if a stop is requested first."""
    finished = False
    failure: Exception | None = None

    async def cancel_on_stop() -> None:
        await stop.wait()
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(cancel_on_stop)
        try:
            await work()
            finished = True
        except Exception as error:  # raised below, where the group cannot wrap it
            failure = error
        group.cancel_scope.cancel()
    if failure is not None:
        raise failure
    return finished


def stopped(provisioner: str) -> ProviderError:
    return ProviderError.of(f"The {provisioner} provisioner was stopped before it finished")
