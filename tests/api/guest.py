"""Runs every operation in a fresh process, and prints each way in which the loop was blocked.

Usage: guest.py FOLDER MIRROR asyncio|uvloop. Blockbuster lets imports pass, so an audit hook watches those.
"""

import asyncio
import os
import sys
import threading
import traceback

import blockbuster.blockbuster as detector

from asyncengine import Configuration, Engine, Plan
from asyncengine.backends import MemoryBackend

folder, mirror, loop = sys.argv[1:]
offences = []


def note(what):
    ours = [each for each in traceback.extract_stack() if "/asyncengine/" in each.filename]
    offences.append(f"{what} at {ours[-1].filename}:{ours[-1].lineno}" if ours else what)


class NotedError(detector.BlockingError):
    """Counts even if the engine swallows it."""

    def __init__(self, function):
        super().__init__(function)
        note(function)


def audit(event, arguments):
    if event == "import" and threading.current_thread() is threading.main_thread() and watching:
        note(f"import {arguments[0]}")


async def use(engine):
    workspace = engine.workspace(folder, variables=[f"{folder}/extra.tfvars"])
    await workspace.init(plugin_dirs=[mirror])
    await workspace.validate()
    await (await workspace.plan()).save(f"{folder}/saved")
    plan = await Plan.load(f"{folder}/saved")
    assert plan.render()
    assert plan.to_json()
    await workspace.graph(plan)
    async with workspace.start(plan, trace=True) as run:
        assert [event async for event in run]
        outputs = (await run.result()).outputs
    assert outputs["read"] == ["note", "Hello, note", ["note.txt"], True, "note", "n", 1], outputs
    assert outputs["hash"].startswith("$2a$04$")
    assert await workspace.is_stale(plan)
    assert await workspace.evaluate('file("note.txt")') == "note"
    assert (await workspace.refresh()).state.to_json()
    await workspace.variables()
    await workspace.schemas()
    await workspace.graph()
    await workspace.why("terraform_data.last", "random_id.first")
    assert (await workspace.apply(mode="destroy")).destroyed == 3
    await workspace.import_resource("terraform_data.last", "an-id")
    strings = Configuration.from_strings({"main.tf": 'resource "terraform_data" "a" { count = 250 }'})
    assert (await engine.workspace(strings, backend=MemoryBackend()).apply()).added == 250


async def main():
    global watching
    with detector.blockbuster_ctx():
        watching = True
        try:
            async with Engine() as engine:
                await use(engine)
        finally:
            watching = False
            print("\n".join(dict.fromkeys(offences)))


watching = False
detector.BlockingError = NotedError
sys.addaudithook(audit)
if loop == "uvloop":
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())

# Blockbuster patches built-in types through ctypes, after which the interpreter's shutdown can crash.
sys.stdout.flush()
os._exit(0)
