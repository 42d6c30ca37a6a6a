import asyncio
import uuid
from contextlib import AsyncExitStack, ExitStack, suppress

import pytest
from temporalio.client import Client

from asyncengine.fleet import Fleet
from tests.support.fleet import disk_engine, resolver, worker_process, write_workspace
from tests.support.postgres import postgres_server
from tests.support.temporal import temporal_server

PATIENCE = 60


@pytest.fixture(scope="session")
def fleet_database():
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def temporal():
    with temporal_server() as address:
        yield address


class Site:
    """A fleet with a task queue of its own, and workspaces that no other test has."""

    def __init__(self, root, address, database, client, engine, heartbeat):
        self.root, self.address, self.database = root, address, database
        self.client, self.engine, self.heartbeat = client, engine, heartbeat
        self.queue = uuid.uuid4().hex[:8]
        self.fleet = Fleet(client, database=database, task_queue=self.queue, heartbeat_seconds=heartbeat)
        self.resolve = resolver(engine, root, database)
        self.tasks, self.processes = [], ExitStack()

    def name(self, label="main"):
        return f"{self.queue}-{label}"

    def write(self, text, label="main"):
        return write_workspace(self.root, self.name(label), text)

    def start_worker(self, resolve=None, **options):
        work = self.fleet.work(resolve or self.resolve, **{"drain_seconds": 0, **options})
        self.tasks.append(asyncio.create_task(work))
        return self.tasks[-1]

    def start_process(self):
        process = worker_process(self.root, self.address, self.database, self.queue, self.heartbeat)
        return self.processes.enter_context(process)

    async def submit(self, label="main", **options):
        return await self.fleet.submit(self.name(label), **options)

    async def until(self, run, phase):
        async with asyncio.timeout(PATIENCE):
            async for status in self.fleet.watch(run):
                if status.phase == phase or status.ended or status.phase in ("awaiting-approval", "in-doubt"):
                    break
        assert status.phase == phase, status
        return status

    async def apply(self, label="main", **options):
        return await self.until(await self.submit(label, auto_approve=True, **options), "succeeded")

    async def state(self, label="main"):
        return await (await self.resolve(self.name(label))).state()

    async def close(self):
        self.processes.close()
        for gate in self.root.glob("*/*.gate"):
            gate.unlink()
        for task in self.tasks:
            task.cancel()
        for task in self.tasks:
            with suppress(asyncio.CancelledError):
                await task


@pytest.fixture
def heartbeat():
    """Long enough that a busy machine does not pass for a dead worker."""
    return 15


@pytest.fixture
async def site(tmp_path, temporal, fleet_database, heartbeat):
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(disk_engine())
        site = Site(tmp_path, temporal, fleet_database, await Client.connect(temporal), engine, heartbeat)
        await stack.enter_async_context(site.fleet)
        stack.push_async_callback(site.close)
        yield site
