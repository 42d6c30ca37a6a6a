"""A cloud that is a folder, so that it outlives a killed worker, and workers that manage it.

Run as a module, it is a worker process: ROOT TEMPORAL_ADDRESS DATABASE TASK_QUEUE HEARTBEAT_SECONDS.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from temporalio.client import Client

from asyncengine import Engine
from asyncengine.backends import PostgresBackend
from asyncengine.fleet import Fleet
from asyncengine.sdk import Gone, Provider, Resource, attribute, computed

SECRET = "planted-fleet-s3cr3t-7f2a91"
HEADER = """
terraform {
  required_providers { disk = { source = "test/disk" } }
}
variable "password" { sensitive = true }
"""


class Cloud:
    """One workspace's objects, its log of calls, and gates at which a call waits."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def objects(self):
        return {each.stem: json.loads(each.read_text()) for each in self.folder.glob("*.object")}

    def names(self):
        return sorted(each["name"] for each in self.objects().values())

    def id_of(self, name):
        return next((id for id, each in self.objects().items() if each["name"] == name), None)

    def calls(self):
        log = self.folder / "calls"
        return log.read_text().splitlines() if log.exists() else []

    def close(self, gate):
        """A gate is such as `before create a`, or `after create a`."""
        (self.folder / f"{gate}.gate").touch()

    def open(self, gate):
        (self.folder / f"{gate}.gate").unlink()

    async def reached(self, gate):
        """Gives the id of the process that waits there."""
        return await self._take_mark(f"{gate}.reached")

    async def stopping(self):
        """Returns once a call that waits at a gate has been told that its run is to stop."""
        await self._take_mark("stopping")

    async def _take_mark(self, name):
        mark = self.folder / name
        async with asyncio.timeout(120):
            while not (mark.exists() and mark.read_text()):
                await asyncio.sleep(0.02)
        pid = int(mark.read_text())
        mark.unlink()
        return pid

    async def pass_gate(self, gate, stop):
        marks = set()
        while (self.folder / f"{gate}.gate").exists():
            for name in {f"{gate}.reached", *["stopping"] * stop.requested} - marks:
                (self.folder / name).write_text(str(os.getpid()))
                marks.add(name)
            await asyncio.sleep(0.02)


class Thing(Resource, type="disk_thing"):
    name: str = attribute(replaces=True)
    size: int = 1
    seconds: float = 0
    password: str | None = attribute(default=None, sensitive=True)
    parent: str | None = None
    id: str = computed()

    async def _call(self, context, action):
        cloud = Cloud(context.directory)
        await cloud.pass_gate(f"before {action} {self.name}", context.stop)
        if self.name == "broken":
            raise RuntimeError(f"refused the token {context.env['TOKEN']}")
        await asyncio.sleep(self.seconds / 2)
        if action == "create":
            self.id = uuid.uuid4().hex
        file = cloud.folder / f"{self.id}.object"
        if action == "delete":
            file.unlink()
        else:
            draft = file.with_suffix(".draft")
            draft.write_text(json.dumps({name: getattr(self, name) for name in _STORED}))
            draft.rename(file)
        with (cloud.folder / "calls").open("a") as log:
            print(action, self.name, file=log)
        await asyncio.sleep(self.seconds / 2)
        await cloud.pass_gate(f"after {action} {self.name}", context.stop)

    async def create(self, context):
        await self._call(context, "create")

    async def update(self, context, prior):
        await self._call(context, "update")

    async def delete(self, context):
        await self._call(context, "delete")

    async def read(self, context):
        found = Cloud(context.directory).objects().get(self.id)
        if found is None:
            raise Gone
        for name, value in found.items():
            setattr(self, name, value)

    async def import_(self, context, id):
        self.id = id


_STORED = ("name", "size", "seconds", "password", "parent")


class Disk(Provider, resources=[Thing]):
    pass


def chain(*names, seconds=0):
    """Things that are created one after another."""
    blocks, parent = [], "null"
    for name in names:
        body = f'name = "{name}"\npassword = var.password\nseconds = {seconds}\nparent = {parent}'
        blocks.append(f'resource "disk_thing" "{name}" {{\n{body}\n}}\n')
        parent = f"disk_thing.{name}.id"
    return "".join(blocks)


def write_workspace(root, name, text):
    (root / name).mkdir(exist_ok=True)
    (root / name / "main.tf").write_text(HEADER + text)
    return Cloud(root / name)


def resolver(engine, root, database):
    async def resolve(name):
        if not (root / name).is_dir():
            raise KeyError(f"{name} {SECRET}")
        return engine.workspace(
            root / name,
            name=name,
            variables={"password": SECRET},
            env={"TOKEN": SECRET},
            backend=PostgresBackend(database),
        )

    return resolve


def disk_engine(**options):
    return Engine(providers={"test/disk": Disk}, **options)


@contextmanager
def worker_process(*arguments):
    command = [sys.executable, "-m", "tests.support.fleet", *map(str, arguments)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
        try:
            yield process
        finally:
            process.kill()


async def _work(root, address, database, task_queue, heartbeat):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    client = await Client.connect(address)
    fleet = Fleet(client, database=database, task_queue=task_queue, heartbeat_seconds=float(heartbeat))
    async with disk_engine() as engine, fleet:
        await fleet.work(resolver(engine, Path(root), database))


if __name__ == "__main__":
    with suppress(asyncio.CancelledError):
        asyncio.run(_work(*sys.argv[1:]))
