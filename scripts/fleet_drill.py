"""Runs the fleet's drill, or measures what a run costs, against servers that it starts on loopback.

eval "$(scripts/peers)"
python scripts/fleet_drill.py [--workspaces 60] [--workers 3]
python scripts/fleet_drill.py --cost       (Linux only: it reads /proc)
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from temporalio.client import Client

from asyncengine.fleet import Fleet
from tests.support.fleet_drill import drill
from tests.support.postgres import postgres_server
from tests.support.temporal import histories, temporal_server

COMMAND = Path(sys.executable).with_name("asyncengine")
RESOURCES, AT_ONCE = 50, 4
CONFIGURATION = f'resource "null_resource" "each" {{\n  count = {RESOURCES}\n}}\n'


def family(pid):
    """The fields of /proc/PID/stat after the name, for a process and all below it, by process id."""
    stats = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        try:
            stats[int(file.parent.name)] = file.read_text().rpartition(")")[2].split()
        except OSError:
            continue
    found = [pid]
    for member in found:
        found += [each for each, fields in stats.items() if int(fields[1]) == member]
    return {each: stats[each] for each in found}


def cpu_seconds(pid):
    """With that of its children, living or ended."""
    return sum(int(each) for fields in family(pid).values() for each in fields[11:15]) / os.sysconf(
        "SC_CLK_TCK"
    )


def megabytes(pid):
    return sum(int(fields[21]) for fields in family(pid).values()) * os.sysconf("SC_PAGESIZE") / 1e6


def child_named(name):
    children = (each for each, fields in family(os.getpid()).items() if int(fields[1]) == os.getpid())
    return next(each for each in children if Path(f"/proc/{each}/comm").read_text().strip() == name)


async def measured(fleet, names, pids):
    before, peak = {name: cpu_seconds(pid) for name, pid in pids.items()}, 0
    batch = await fleet.submit_batch({name: [] for name in names}, max_runs=AT_ONCE, auto_approve=True)

    async def phases():
        return {status.id: status.phase async for status in fleet.watch(batch.id)}

    watching = asyncio.create_task(phases())
    while not watching.done():
        peak = max(peak, megabytes(pids["worker and plugins"]))
        await asyncio.sleep(0.1)
    assert set(watching.result().values()) == {"succeeded"}, watching.result()
    cpu = {name: round((cpu_seconds(pid) - before[name]) / len(names), 3) for name, pid in pids.items()}
    return {"CPU seconds a run": cpu, f"peak MB of the worker with {AT_ONCE} runs": round(peak)}


async def cost(root, address, database, workspaces):
    """Workspaces of one real plugin each, on the command line's worker."""
    (root / "warm").mkdir()
    (root / "warm" / "main.tf").write_text(CONFIGURATION)
    subprocess.run([COMMAND, f"-chdir={root / 'warm'}", "init"], check=True, capture_output=True)  # noqa: ASYNC221
    names = [f"cost-{number}" for number in range(workspaces)]
    for name in names:
        shutil.copytree(root / "warm", root / name, symlinks=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(root)}
    env |= {"TEMPORAL_ADDRESS": address, "ASYNCENGINE_DATABASE": database}
    worker = await asyncio.create_subprocess_exec(COMMAND, "worker", root, env=env, stdout=subprocess.DEVNULL)
    pids = {"worker and plugins": worker.pid} | {name: child_named(name) for name in ("temporal", "postgres")}
    client = await Client.connect(address)
    try:
        async with Fleet(client, database=database) as fleet:
            await measured(fleet, ["warm"], pids)
            figures = {"creating": await measured(fleet, names, pids)}
            figures["history bytes a run"] = sum(map(len, (await histories(client)).values())) // (
                workspaces + 1
            )
            figures["unchanged"] = await measured(fleet, names, pids)
            return figures | {"MB of the idle worker": round(megabytes(worker.pid))}
    finally:
        worker.terminate()
        await worker.wait()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workspaces", type=int, default=60)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    if options.workspaces < 5 or options.workers < 2:
        parser.error("the drill needs at least 5 workspaces and 2 workers")
    with tempfile.TemporaryDirectory() as root, temporal_server() as address, postgres_server() as database:
        place = Path(root), address, database
        if options.cost:
            work = cost(*place, options.workspaces)
        else:
            work = drill(
                *place, workspaces=options.workspaces, workers=options.workers, heartbeat=6, seconds=0.3
            )
        figures = asyncio.run(work)
    print(json.dumps(figures, indent=2))
    return any(figures.get("faults", {}).values())


if __name__ == "__main__":
    sys.exit(main())
