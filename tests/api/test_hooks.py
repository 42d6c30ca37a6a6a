import asyncio

import pytest

from asyncengine import Action, ApplyError, Engine, Halt, Hook, StoppedError
from asyncengine.api import run as run_module
from asyncengine.backends import MemoryBackend
from tests.support.embedding import HOOKS, Recorder, configuration, tainted

pytestmark = pytest.mark.anyio

OLD = 'resource "shop_item" "old" { name = "old" }\n'
EVERYTHING = (
    OLD
    + """
import {
  to = shop_item.found
  id = "id-9"
}
resource "shop_item" "found" { name = "found" }
resource "shop_item" "new" {
  name = "new"
  provisioner "local-exec" { command = "echo hello" }
}
resource "shop_item" "last" { name = shop_item.new.id }
"""
)
NEW, LAST = "shop_item.new", "shop_item.last"
PLANNING = ["pre_refresh", "post_refresh", "pre_import", "post_import", "pre_diff", "post_diff"]
BEFORE_ANY_CHANGE = [*PLANNING, "review_plan", "pre_apply"]


@pytest.fixture
async def prepared(workspace, shop):
    await workspace(OLD).apply()
    shop.items["id-9"] = "found"


@pytest.mark.usefixtures("prepared")
async def test_every_hook_is_called_in_order_and_the_stream_has_the_same_events(workspace):
    hook = Recorder()
    observed = workspace(EVERYTHING, hooks=[hook])
    async with observed.start() as run:
        streamed = [event async for event in run]
        assert (await run.result()).imported == 1
    assert streamed == hook.events
    assert {each.kind for each in streamed} == set(HOOKS) - {"install_progress"}
    assert all(each.workspace is observed and each.run is run for each in streamed)
    assert hook.kinds("shop_item.old") == ["pre_refresh", "post_refresh", "pre_diff", "post_diff"]
    assert hook.kinds("shop_item.found")[:2] == ["pre_import", "post_import"]
    assert [each for each in hook.kinds(NEW) if each != "provisioner_output"] == [
        "pre_diff",
        "post_diff",
        "pre_apply",
        "state_update",
        "pre_provision",
        "pre_provisioner_step",
        "post_provisioner_step",
        "post_provision",
        "state_update",
        "post_apply",
    ]
    assert ("local-exec", "hello") in [
        (each.provisioner, each.line) for each in streamed if each.kind == "provisioner_output"
    ]
    assert streamed[-1].change.after["id"] == "id-3"


@pytest.mark.usefixtures("prepared")
@pytest.mark.parametrize("error", [Halt, ValueError, asyncio.CancelledError])
@pytest.mark.parametrize("kind", [each for each in HOOKS if each != "install_progress"])
async def test_a_hook_that_halts_or_raises_stops_the_run_and_loses_nothing(workspace, shop, kind, error):
    raised = error("not today")
    with pytest.raises(StoppedError if kind in PLANNING else ApplyError, match="not today") as caught:
        await workspace(EVERYTHING, hooks=[Recorder(kind, raised)]).apply()
    assert caught.value.__cause__ is raised
    state = await workspace(EVERYTHING).state()
    assert (NEW in state.addresses) == ("new" in shop.items.values()) == (kind not in BEFORE_ANY_CHANGE)
    assert len(shop.items) == 2 + (NEW in state.addresses)
    assert not state.in_doubt
    if kind in ("state_update", "pre_provision", "pre_provisioner_step"):
        assert tainted(state) == ["new"]
    if kind not in PLANNING:
        assert caught.value.result.stopped
        assert LAST in caught.value.result.skipped
    assert shop.matches((await workspace(EVERYTHING).apply()).state)


async def test_a_failing_hook_lets_the_calls_in_flight_finish(workspace, shop):
    reached, release = shop.hold("slow")

    class Fails(Hook):
        async def pre_apply(self, event):
            if event.address == "shop_item.other":
                await reached.wait()
                asyncio.get_running_loop().call_later(0.01, release.set)
                raise asyncio.CancelledError

    text = 'resource "shop_item" "slow" { name = "slow" }\nresource "shop_item" "other" { name = "other" }'
    with pytest.raises(ApplyError) as caught:
        await workspace(text, hooks=[Fails()]).apply()
    assert caught.value.result.applied == ("shop_item.slow",)
    assert shop.matches(await workspace(text).state())


@pytest.mark.usefixtures("prepared")
async def test_a_veto_comes_before_even_a_change_of_the_state(workspace, shop):
    before = (await workspace(OLD).state()).to_json()
    shop.items["id-1"] = "drifted"
    hook = Recorder("review_plan", Halt("no"))
    vetoing = workspace(EVERYTHING, hooks=[hook])
    plan = await vetoing.plan()
    with pytest.raises(ApplyError, match="no"):
        await vetoing.apply(plan)
    assert [each.address for each in hook.events[-1].plan.changes] == [each.address for each in plan.changes]
    assert (await vetoing.state()).to_json() == before
    assert not await vetoing.is_stale(plan)


async def test_an_approver_that_raises_is_not_blamed_on_the_engine(workspace, shop):
    async def approve(plan):
        raise ConnectionError("the chat is down")

    with pytest.raises(ApplyError, match="approve raised ConnectionError") as caught:
        await workspace(OLD).apply(approve=approve)
    assert isinstance(caught.value.__cause__, ConnectionError)
    assert not shop.items


async def test_a_failed_step_is_reported_after_it(workspace, shop):
    async def creating(item, context):
        raise RuntimeError("sold out")

    shop.creating, hook = creating, Recorder()
    with pytest.raises(ApplyError):
        await workspace(OLD, hooks=[hook]).apply()
    assert hook.events[-1].kind == "post_apply"
    assert "sold out" in str(hook.events[-1].errors[0])


@pytest.mark.usefixtures("prepared")
async def test_a_replacement_is_announced_as_its_halves(workspace):
    hook = Recorder()
    await workspace(OLD, hooks=[hook]).apply(replace=["shop_item.old"])
    halves = [each.change.action for each in hook.events if each.kind == "pre_apply"]
    assert halves == [Action.DELETE, Action.CREATE]


async def test_the_engines_hooks_come_before_a_workspaces_own():
    calls = []

    class Named(Hook):
        def __init__(self, name):
            self.name = name

        async def review_plan(self, event):
            calls.append(self.name)

    async with Engine(hooks=[Named("engine")]) as engine:
        for hooks in [Named("own")], []:
            await engine.workspace(configuration(""), backend=MemoryBackend(), hooks=hooks).apply()
    assert calls == ["engine", "own", "engine"]


async def test_init_reports_its_progress_and_can_be_halted(engine, tmp_path, plugin_mirror):
    (tmp_path / "main.tf").write_text('resource "null_resource" "a" {}')
    with pytest.raises(StoppedError, match="no installs"):
        await engine.workspace(tmp_path, hooks=[Recorder("install_progress", Halt("no installs"))]).init(
            plugin_dirs=[plugin_mirror]
        )
    hook = Recorder()
    await engine.workspace(tmp_path, hooks=[hook]).init(plugin_dirs=[plugin_mirror])
    assert any("null" in each.subject for each in hook.events)


async def test_a_slow_reader_loses_the_oldest_events_and_holds_nothing_up(workspace, monkeypatch):
    monkeypatch.setattr(run_module, "MAX_BUFFERED_EVENTS", 7)
    hook = Recorder()
    async with workspace('resource "terraform_data" "a" { count = 20 }', hooks=[hook]).start() as run:
        assert (await run.result()).added == 20
        assert [event async for event in run] == hook.events[-7:]
    assert run.dropped_events == len(hook.events) - 7 > 0
