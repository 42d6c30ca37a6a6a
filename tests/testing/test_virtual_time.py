import asyncio
import os
import random
import subprocess
import sys
import time

import anyio
import pytest

from asyncengine.testing import Behavior, DeadlockError, MockProvider, run_in_virtual_time
from tests.support.mocking import Site, now, virtual


@virtual
async def test_sleeps_and_timeouts_are_virtual():
    await asyncio.sleep(3600)
    await anyio.sleep(0.25)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(400):
            await asyncio.Event().wait()
    with anyio.move_on_after(1000):
        await anyio.sleep_forever()
    assert now() == anyio.current_time() == 5000.25


@virtual
async def test_short_sleeps_still_end_after_centuries():
    await asyncio.sleep(1e10)
    with anyio.move_on_after(0.001):
        await anyio.sleep_forever()
    assert now() == 1e10 + 0.001


@pytest.mark.parametrize(
    "in_thread",
    [
        anyio.to_thread.run_sync,
        asyncio.to_thread,
        lambda *call: anyio.to_thread.run_sync(*call, limiter=anyio.CapacityLimiter(2)),
    ],
)
@virtual
async def test_the_clock_waits_for_a_thread(in_thread):
    async with asyncio.timeout(1):
        await in_thread(time.sleep, 0.15)
    assert now() == 0


def test_the_speed_of_threads_does_not_change_the_order():
    async def order(seed):
        speeds, seen = random.Random(seed), []

        async def work(number):
            for _ in range(2):
                await anyio.to_thread.run_sync(time.sleep, speeds.random() / 500)
                for _ in range(number * 5):
                    seen.append(number)
                    await asyncio.sleep(0)

        await asyncio.gather(*map(work, range(6)))
        return seen

    assert run_in_virtual_time(order(1)) == run_in_virtual_time(order(2))


@virtual
async def test_a_thread_may_call_the_loop_and_polling_does_not_starve_it():
    task = asyncio.create_task(anyio.to_thread.run_sync(anyio.from_thread.run_sync, now))
    while not task.done():
        await asyncio.sleep(0)
    assert task.result() == 0


@pytest.mark.parametrize("wait", [anyio.sleep_forever, lambda: asyncio.Event().wait()])
def test_a_deadlock_is_reported_after_cleaning_up(wait):
    cleaned = []

    async def stuck():
        await asyncio.sleep(5)
        try:
            await wait()
        finally:
            cleaned.append(True)

    with pytest.raises(DeadlockError, match=r"At 5 s .*stuck"):
        run_in_virtual_time(stuck())
    assert cleaned


@pytest.mark.parametrize("interruptible", [True, False])
@pytest.mark.parametrize("grace", [120, None])
def test_a_hung_apply_is_a_deadlock(interruptible, grace):
    mock = MockProvider(behaviors=[Behavior(hang_rate=1, interruptible=interruptible)])
    with pytest.raises(DeadlockError):
        run_in_virtual_time(Site(mock, grace_seconds=grace)('resource "cloud_a" "a" {}').apply())
    assert len(mock.cloud) == 0


def test_errors_pass_through():
    async def fail():
        raise KeyError("mine")

    with pytest.raises(KeyError):
        run_in_virtual_time(fail())


TIMELINE = """
from asyncengine.testing import *
from tests.support.mocking import Site

text = 'resource "cloud_a" "r0" { count = 40 }\\n' + "".join(
    f'resource "cloud_a" "r{n}" {{\\n count = 40\\n on = cloud_a.r{n // 2}[0].id\\n}}\\n' for n in range(1, 8)
)
slow = Behavior("cloud_a.r2", latency=Latency.uniform(1, 9))
mock = MockProvider(behaviors=[Behavior(operations="*", latency=3), slow])
workspace = Site(mock)(text)
run_in_virtual_time(workspace.apply(parallelism=7))
run_in_virtual_time(workspace.apply(parallelism=250, mode="destroy"))
print(mock.calls)
"""


def test_a_run_has_the_same_timeline_in_every_process(pytestconfig):
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", TIMELINE],
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=pytestconfig.rootpath,
            stdout=subprocess.PIPE,
        )
        for seed in "12"
    ]
    first, second = (run.communicate()[0].split(b"Call(") for run in runs)
    assert len(first) > 2000
    assert first == second
