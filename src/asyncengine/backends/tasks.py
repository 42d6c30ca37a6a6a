"""Storage work that must finish, however its caller is cancelled."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio

from asyncengine.backends.store import Store
from asyncengine.errors import AsyncEngineError, StateError

T = TypeVar("T")


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Runs the work to its end, and only then lets a cancellation through. Its failure comes first.

    A shield is not enough, because `Task.cancel` cuts through it: the work gets a task of its own.
    """
    task = asyncio.create_task(work)
    cancelled = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    result = task.result()
    if cancelled:
        raise cancelled
    return result


def storage_error(error: OSError, location: str) -> StateError:
    where = f" ({error.filename})" if error.filename else ""
    return StateError.of("State storage failed", f"At {location}: {error.strerror or error}{where}.")


async def call_store(store: Store, call: Coroutine[Any, Any, T]) -> T:
    try:
        return await uninterrupted(call)
    except OSError as error:
        raise storage_error(error, store.location) from error


@asynccontextmanager
async def closing(store: Store) -> AsyncIterator[Store]:
    try:
        yield store
    except BaseException as error:
        try:
            await call_store(store, store.close())
        except StateError as also:
            # The first failure may say where the state was kept, so it must not be replaced.
            if isinstance(error, AsyncEngineError):
                error.diagnostics += also.diagnostics
            else:
                error.add_note(str(also))
        raise
    await call_store(store, store.close())
