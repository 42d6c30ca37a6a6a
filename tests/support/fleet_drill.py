"""The drill: many workspaces on several workers, of which one is killed, while one run is cancelled."""

import asyncio
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack

from temporalio.client import Client

from asyncengine.fleet import Fleet
from tests.support.fleet import SECRET, chain, disk_engine, resolver, worker_process, write_workspace
from tests.support.postgres import PASSWORD
from tests.support.temporal import histories, mentions

THINGS = ("a", "b", "c", "d", "e")
GATE = "after create c"


async def drill(root, address, database, *, workspaces, workers, heartbeat, seconds):
    """Gives its figures. Those under `faults` must all be empty."""
    names = [f"drill-{number:02}" for number in range(workspaces)]
    clouds = {name: write_workspace(root, name, chain(*THINGS, seconds=seconds)) for name in names}
    killed, cancelled = names[workspaces // 3], names[workspaces - 1]
    clouds[killed].close(GATE)
    clouds[cancelled].close(GATE)
    client, began = await Client.connect(address), time.monotonic()
    fleet = Fleet(client, database=database, task_queue="drill", heartbeat_seconds=heartbeat)
    with ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(worker_process(root, address, database, "drill", heartbeat))
        async with fleet, disk_engine() as engine:
            # The run to cancel starts after the kill, which could otherwise take it past its gate.
            order = {name: [killed] if name == cancelled else [] for name in names}
            batch = await fleet.submit_batch(order, max_runs=4 * workers, auto_approve=True)
            os.kill(await clouds[killed].reached(GATE), signal.SIGKILL)
            clouds[killed].open(GATE)
            cancelling = asyncio.create_task(_cancel(fleet, batch.runs[cancelled], clouds[cancelled]))
            endings, doubts = await _see_through(fleet, batch, clouds)
            await cancelling
            elapsed = time.monotonic() - began
            resolve = resolver(engine, root, database)
            states = {name: await (await resolve(name)).state() for name in names}
        left_open = await _left_open(client)
    recorded = await histories(client)
    expected = dict.fromkeys(names, "succeeded") | {cancelled: "cancelled"}
    return {
        "seconds": round(elapsed, 1),
        "endings": dict(Counter(endings.values())),
        "calls in doubt": doubts,
        "objects": sum(len(cloud.objects()) for cloud in clouds.values()),
        "objects of the cancelled run": clouds[cancelled].names(),
        "histories": len(recorded),
        "history bytes": sum(map(len, recorded.values())),
        "histories that name a call in doubt": sum(
            mentions(each, "disk_thing.") for each in recorded.values()
        ),
        "faults": {
            "workflow left open": left_open,
            "wrong ending": [name for name in names if endings[name] != expected[name]],
            "incomplete": [name for name in names if name != cancelled and clouds[name].names() != [*THINGS]],
            "created twice": [name for name, cloud in clouds.items() if _has_repeats(cloud.names())],
            "forgotten": [name for name in names if _ids(states[name]) != set(clouds[name].objects())],
            "still in doubt": [name for name in names if states[name].in_doubt],
            "secret not planted": [name for name in names if SECRET not in states[name].to_json()],
            "secret in history": [
                id for (id, _), data in recorded.items() if mentions(data, SECRET) or mentions(data, PASSWORD)
            ],
        },
    }


async def _cancel(fleet, run, cloud):
    await cloud.reached(GATE)
    await fleet.cancel(run)
    await cloud.stopping()
    cloud.open(GATE)


async def _see_through(fleet, batch, clouds):
    """Plays the person who looks in the cloud for each call in doubt."""
    endings, doubts = {}, {}
    async for status in fleet.watch(batch.id):
        endings[status.workspace] = status.phase
        assert status.phase != "awaiting-approval", status
        for address in status.in_doubt if status.phase == "in-doubt" else ():
            found = clouds[status.workspace].id_of(address.split(".")[1])
            doubts[f"{status.workspace}: {address}"] = "done" if found else "not done"
            await fleet.decide(status.id, address, done=bool(found), import_id=found)
    return endings, doubts


async def _left_open(client):
    """Gives the workflows that never close."""
    query = "TaskQueue = 'drill' AND ExecutionStatus = 'Running'"
    for _ in range(100):
        if not (running := [each.id async for each in client.list_workflows(query)]):
            break
        await asyncio.sleep(0.3)
    return running


def _has_repeats(names):
    return len(set(names)) < len(names)


def _ids(state):
    return {state.attributes(address)["id"] for address in state.addresses}
