"""`asyncengine worker` drains at a first signal, stops its runs at a second and aborts them at a third."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from anyio import to_thread

from tests.support.fleet import SECRET, chain

pytestmark = pytest.mark.anyio

GATE = "after create a"


@contextmanager
def command_line_worker(site):
    env = {
        **os.environ,
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "TEMPORAL_ADDRESS": site.address,
        "ASYNCENGINE_DATABASE": site.database,
        "ASYNCENGINE_TASK_QUEUE": site.queue,
    }
    words = ["worker", site.root, "-drain=1h", "-grace=1h", "-provider=test/disk=tests.support.fleet:Disk"]
    command = [sys.executable, "-m", "asyncengine", *words]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def escalate(worker, notice):
    worker.terminate()
    assert await to_thread.run_sync(lambda: any(notice in line for line in worker.stderr))


@pytest.fixture
def cloud(site):
    cloud = site.write(chain("a", "b"))
    (cloud.folder / "terraform.tfvars").write_text(f'password = "{SECRET}"')
    cloud.close(GATE)
    return cloud


async def stop_at_the_gate(worker, cloud):
    await cloud.reached(GATE)
    await escalate(worker, "Draining")
    assert not (cloud.folder / "stopping").exists()
    await escalate(worker, "Stopping")
    await cloud.stopping()


async def test_a_second_signal_stops_the_run_for_another_worker_to_finish(site, cloud):
    with command_line_worker(site) as worker:
        run = await site.submit(auto_approve=True)
        await stop_at_the_gate(worker, cloud)
        cloud.open(GATE)
        assert await to_thread.run_sync(worker.wait, 120) == 0
    state = await site.state()
    assert (list(state.addresses), list(state.in_doubt)) == (["disk_thing.a"], [])
    site.start_worker()
    await site.until(run, "succeeded")
    assert cloud.calls() == ["create a", "create b"]


async def test_a_third_signal_leaves_the_call_in_flight_in_doubt(site, cloud):
    with command_line_worker(site) as worker:
        run = await site.submit(auto_approve=True)
        await stop_at_the_gate(worker, cloud)
        await escalate(worker, "Aborting")
        assert await to_thread.run_sync(worker.wait, 120) == 0
    site.start_worker()
    assert (await site.until(run, "in-doubt")).in_doubt == {"disk_thing.a": "create"}
    assert cloud.calls() == ["create a"]
