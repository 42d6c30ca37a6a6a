"""Runs a rehearsal on an event loop of its own, since virtual time needs one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from asyncengine.graph.stop import StopContext, Stopped
from asyncengine.loadtest.rehearsal import Rehearsal, Scenario, Sweep
from asyncengine.testing import run_in_virtual_time


async def rehearse(scenario: Scenario, stop: StopContext, progress: Callable[[str], None]) -> Sweep:
    """`progress` is called in another thread. Raises `Stopped` after a stop."""
    started: Future[asyncio.Task[Sweep]] = Future()

    async def sweep() -> Sweep:
        started.set_result(task := asyncio.create_task(Rehearsal(scenario).sweep(progress)))
        return await task

    def run() -> Sweep:
        try:
            return asyncio.run(sweep()) if scenario.real_time else run_in_virtual_time(sweep())
        except asyncio.CancelledError:
            raise Stopped from None

    async def pass_on_stop() -> None:
        await stop.wait()
        task = await asyncio.wrap_future(started)
        with suppress(RuntimeError):  # Its loop has ended.
            task.get_loop().call_soon_threadsafe(task.cancel)

    watcher = asyncio.create_task(pass_on_stop())
    try:
        return await asyncio.to_thread(run)
    finally:
        watcher.cancel()
