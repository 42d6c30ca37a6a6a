import asyncio
import statistics

import pytest

from asyncengine import ApplyError, Halt
from asyncengine.testing import (
    Behavior,
    Latency,
    MockHook,
    MockInput,
    MockProvider,
    MockProvisioner,
    Throttle,
)
from tests.support.mocking import Site, now, virtual

ONE = 'resource "cloud_vm" "a" { size = 1 }'


def many(count):
    return f'resource "cloud_vm" "a" {{ count = {count} }}'


def creates(mock):
    return [call for call in mock.calls if call.operation == "create"]


async def failing(run, match=None):
    with pytest.raises(ApplyError, match=match) as caught:
        await run
    return caught.value.result


@pytest.mark.parametrize(
    ("latency", "median", "deviation"),
    [
        (Latency.fixed(7), 7, 0),
        (Latency.uniform(10, 22), 16, 3.46),
        (Latency.normal(50, 5), 50, 5),
        (Latency.lognormal(30, 0.25), 30, 7.86),
    ],
)
@virtual
async def test_distributions(latency, median, deviation):
    mock = MockProvider(behaviors=[Behavior(latency=latency)])
    await Site(mock)(many(250)).apply(parallelism=250)
    seconds = [call.ended - call.started for call in creates(mock)]
    assert statistics.median(seconds) == pytest.approx(median, rel=0.06)
    assert statistics.stdev(seconds) == pytest.approx(deviation, rel=0.15)


@virtual
async def test_draws_and_values_depend_on_the_seed_and_not_on_scheduling():
    async def fates(seed, parallelism):
        mock = MockProvider(seed=seed, behaviors=[Behavior(latency=Latency.normal(9, 9), failure_rate=0.3)])
        await failing(Site(mock)(many(60)).apply(parallelism=parallelism))
        assert 8 < mock.failures == 60 - len(mock.cloud) < 30
        return {c.address: (round(c.ended - c.started, 6), c.outcome, c.result) for c in creates(mock)}

    assert await fates(1, 1) == await fates(1, 50) != await fates(2, 50)


@virtual
async def test_the_last_behavior_wins_and_exact_falls_back():
    exact = Latency.exact({("cloud_vm.a[1]", "create"): 100, ("cloud_vm.a[0]", "delete"): 9})
    behaviors = [Behavior(latency=1), Behavior("cloud_*", latency=2), Behavior("cloud_vm.a[2]", latency=3)]
    mock = MockProvider(behaviors=[*behaviors, Behavior("other_*", latency=50), Behavior(latency=exact)])
    await Site(mock)(many(3)).apply()
    assert [call.ended for call in creates(mock)] == [2, 100, 3]


@pytest.mark.parametrize(
    ("fail", "in_cloud", "in_state", "in_doubt"), [("before", 0, 0, 0), ("after", 1, 1, 0), ("lost", 1, 0, 1)]
)
@virtual
async def test_the_moments_of_failure(fail, in_cloud, in_state, in_doubt):
    mock = MockProvider(behaviors=[Behavior(failure_rate=1, fail=fail, error="Boom")], record=False)
    result = await failing(Site(mock)(ONE).apply(), "Boom")
    assert (len(mock.cloud), len(result.state.addresses), len(result.in_doubt)) == (
        in_cloud,
        in_state,
        in_doubt,
    )
    assert (mock.failures, mock.calls) == (1, [])


@pytest.mark.parametrize("fail", ["before", "after", "lost"])
@pytest.mark.parametrize(("operation", "text"), [("update", ONE.replace("1", "2")), ("delete", "")])
@virtual
async def test_a_failed_change_loses_nothing_and_converges(fail, operation, text):
    site = Site(
        MockProvider(behaviors=[Behavior(operations=operation, failure_rate=1, fail=fail, attempts=1)])
    )
    await site(ONE).apply()
    assert (await failing(site(text).apply())).state.addresses == ("cloud_vm.a",)
    await site.converge(text)
    assert [each.attributes["size"] for each in site.mock.cloud] == ([2] if text else [])


@virtual
async def test_a_throttle_is_a_token_bucket():
    mock = MockProvider(behaviors=[Behavior(throttle=Throttle(0.5, burst=4))])
    workspace = Site(mock)(many(12))
    for pause, made in ((0, 4), (4, 2), (1000, 4)):
        await asyncio.sleep(pause)
        assert (await failing(workspace.apply(), "Rate exceeded")).added == made
    assert (mock.throttles, mock.failures) == (8 + 6 + 2, 0)
    assert {call.attempt for call in creates(mock)} == {1}


@virtual
async def test_keeping_to_the_rate_is_never_throttled():
    mock = MockProvider(behaviors=[Behavior(latency=0.1, throttle=Throttle(10))])
    assert (await Site(mock)(many(50)).apply(parallelism=1)).added == 50


@pytest.mark.parametrize(
    ("behavior", "ends", "outcome"),
    [
        (Behavior(hang_rate=1), 10, "stopped"),
        (Behavior(latency=50), 10, "stopped"),
        (Behavior(latency=50, interruptible=False), 50, "ok"),
        (Behavior(hang_rate=1, interruptible=False), 130, "cancelled"),
    ],
)
@virtual
async def test_stopping(behavior, ends, outcome):
    mock = MockProvider(behaviors=[behavior])
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(10):
            await Site(mock)(many(2)).apply(parallelism=1)
    assert (now(), [call.outcome for call in creates(mock)]) == (ends, [outcome])
    assert len(mock.cloud) == (outcome == "ok")


@virtual
async def test_handlers_run_around_the_effect():
    mock, seen = MockProvider(), []

    async def slowly(call):
        await asyncio.sleep(5)
        seen.append(("before", len(mock.cloud)))

    mock.before(slowly, times=1)
    mock.after(lambda call: seen.append((call.outcome, len(mock.cloud))), "cloud_vm.a")
    await Site(mock)(many(2)).apply(parallelism=1)
    assert (seen, now()) == ([("before", 0), ("ok", 1), ("ok", 2)], 5)


@virtual
async def test_a_handlers_own_error_is_shown():
    mock = MockProvider()
    mock.after(lambda call: {}["oops"])
    assert (await failing(Site(mock)(ONE).apply(), "KeyError: 'oops'")).in_doubt == ("cloud_vm.a",)


@virtual
async def test_replies():
    site = Site(MockProvider())
    site.mock.reply({"sise": 2}, times=1)
    await failing(site(ONE).apply(), '"sise"')
    assert len(site.mock.cloud) == 0
    await site(ONE).apply()
    site.mock.reply(lambda call: {"size": call.prior["size"] + 4}, operations="read", times=1)
    assert (await site(ONE).plan()).changes[0].before["size"] == 5
    site.mock.reply(None, operations="read", times=1)
    assert (await site(ONE).plan()).changes[0].before is None
    assert not (await site(ONE).plan()).has_changes


@pytest.mark.parametrize(
    "make",
    [
        lambda: Behavior(operations="craete"),
        lambda: Behavior(failure_rate=5),
        lambda: Behavior(latency=-1),
        lambda: Behavior(latency="30s"),
        lambda: Behavior(fail="later"),
        lambda: Latency.uniform(2, 1),
        lambda: Latency.normal(float("nan"), 1),
        lambda: Latency.exact({("a.b", "make"): 1}),
        lambda: Throttle(0),
        lambda: MockHook().reply(None, "pre_aply"),
        lambda: MockProvisioner("chef"),
    ],
)
def test_bad_settings_are_refused_at_once(make):
    with pytest.raises(ValueError, match=r"must|needs|there is no"):
        make()


PROVISIONED = """
variable "password" { sensitive = true }
resource "cloud_vm" "a" {
  id       = var.password
  password = var.password
  provisioner "setup" { script = "install" }
  provisioner "setup" { script = var.password }
}
"""


@virtual
async def test_hook_input_and_provisioner_record_and_hide_secrets():
    hook, answers, setup = (
        MockHook(),
        MockInput({"var.password": "hunter2"}),
        MockProvisioner(arguments=["script"]),
    )
    setup.reply("one\ntwo")
    site = Site(MockProvider(), hooks=[hook], input=answers, provisioners={"setup": setup})
    await site(PROVISIONED).apply()
    assert [call.arguments["script"] for call in setup.calls] == ["install", "hunter2"]
    assert [event.line for event in hook.events if event.kind == "provisioner_output"][:2] == ["one", "two"]
    assert creates(site.mock)[0].arguments["password"] == "hunter2"
    everything = [site.mock, site.mock.calls, [*site.mock.cloud], setup.calls, hook.events, answers.questions]
    assert "hunter2" not in repr(everything)


@virtual
async def test_hook_and_provisioner_replies():
    hook, setup = MockHook(), MockProvisioner(arguments=["script"])
    site = Site(MockProvider(), hooks=[hook], provisioners={"setup": setup})
    setup.reply(OSError("no route"))
    await failing(site(PROVISIONED, variables={"password": "x"}).apply(), "no route")
    setup.reply(lambda call: asyncio.sleep(1000))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(site(PROVISIONED, variables={"password": "x"}).apply(), 3)
    assert now() == 3
    hook.reply(Halt("enough"), "pre_apply", address="cloud_vm.a[1]")
    assert (
        await failing(Site(MockProvider(), hooks=[hook])(many(3)).apply(parallelism=1), "enough")
    ).added == 1
