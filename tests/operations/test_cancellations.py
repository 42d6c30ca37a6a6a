"""Code inside a walk can raise CancelledError. The work that it cuts short never passes for done."""

import asyncio

import pytest

from asyncengine import ApplyError, Halt, Hook, PlanError, StoppedError
from asyncengine.graph.stop import Stopped

pytestmark = pytest.mark.anyio
THINGS = 'resource "cloud_thing" "a" { count = %d }'


async def await_something_cancelled():
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


async def cancel_own_task():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def claim_a_stop():
    raise Stopped


def at_first_instance(cloud, wanted, mishap):
    async def before(action, address):
        if (action, address) == (wanted, "cloud_thing.a[0]"):
            await mishap()

    cloud.before = before


MISHAPS = pytest.mark.parametrize("mishap", [await_something_cancelled, cancel_own_task, claim_a_stop])


@MISHAPS
@pytest.mark.parametrize("count", [1, 3])
async def test_a_plan_is_not_made_without_the_instance(workspace, cloud, mishap, count):
    shop = workspace(THINGS % count)
    await shop.apply()
    at_first_instance(cloud, "read", mishap)
    with pytest.raises((PlanError, StoppedError)):
        await shop.plan()


@MISHAPS
async def test_an_apply_fails_and_names_the_call_as_in_doubt(workspace, cloud, mishap):
    at_first_instance(cloud, "create", mishap)
    with pytest.raises(ApplyError) as raised:
        await workspace(THINGS % 3).apply()
    assert "cloud_thing.a[0]" in raised.value.result.in_doubt
    if mishap is await_something_cancelled:
        assert raised.value.result.applied == ("cloud_thing.a[1]", "cloud_thing.a[2]")


@pytest.mark.parametrize("answer", [False, Halt, Halt("no")])
async def test_a_hook_that_returns_its_refusal_does_not_let_the_change_through(workspace, cloud, answer):
    class Guard(Hook):
        async def pre_apply(self, event):
            return answer

    with pytest.raises(ApplyError, match="raise Halt"):
        await workspace(THINGS % 1, hooks=[Guard()]).apply()
    assert cloud.calls == []


async def test_an_abort_ends_a_hook_that_waits_for_its_own_run(workspace):
    class Waiter(Hook):
        async def post_apply(self, event):
            asyncio.get_running_loop().call_soon(event.run.abort)
            await event.run.result()

    with pytest.raises(ApplyError) as raised:
        await workspace(THINGS % 1, hooks=[Waiter()]).apply()
    assert raised.value.result.state.addresses == ("cloud_thing.a[0]",)
