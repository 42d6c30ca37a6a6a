"""A caller's mistake is refused in so many words, and never lets a change through."""

import asyncio

import pytest

from asyncengine import (
    UNKNOWN,
    ApplyError,
    Configuration,
    ConfigurationError,
    Engine,
    Hook,
    Input,
    Plan,
    PlanError,
    StoppedError,
)
from asyncengine.backends import MemoryBackend
from tests.support.embedding import Answers, configuration

pytestmark = pytest.mark.anyio
ITEM = 'resource "shop_item" "a" { name = "a" }'


async def method(self, event):
    pass


def hook(**methods):
    return type("Guard", (Hook,), methods)()


@pytest.mark.parametrize(
    "name", ["pre_aply", "before_apply", "on_state_update", "pre_destroy", "review_plans"]
)
def test_a_hook_under_a_wrong_name_is_refused(name):
    with pytest.raises(TypeError, match=f"Guard.{name} is no hook"):
        Engine(hooks=[hook(**{name: method})])


async def test_a_hook_may_have_helpers(workspace):
    helpers = dict.fromkeys(
        ["post_to_chat", "post", "_pre_aply", "review", "pre_apply", "before_apply"], method
    )
    assert (await workspace(ITEM, hooks=[hook(**helpers)]).apply()).added == 1


def test_methods_that_cannot_be_awaited_with_one_argument_are_refused():
    class Plain(Hook):
        def post_apply(self, event): ...

    class Bare(Hook):
        async def post_apply(self): ...

    class Asks(Input):
        def ask(self, question): ...

    for options in {"hooks": [Plain()]}, {"hooks": [Bare()]}, {"input": Asks()}:
        with pytest.raises(TypeError, match="must be `async def"):
            Engine(**options)


@pytest.mark.parametrize(
    "options", [{"grace_seconds": "5"}, {"providers": [1]}, {"hooks": Hook()}, {"input": print}]
)
def test_an_engines_arguments(options):
    with pytest.raises(TypeError, match=f"{next(iter(options))} takes"):
        Engine(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"parallelism": 2.5},
        {"refresh": "false"},
        {"trace": "t.json"},
        {"durations": "t.json"},
        {"approve": False},
        {"targets": [1]},
        {"destroy": True},
    ],
    ids=str,
)
async def test_an_applys_arguments(workspace, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        workspace(ITEM).start(**options)


async def test_other_arguments(workspace):
    item = workspace(ITEM)
    for call in item.is_stale("p"), item.graph("p"), item.import_resource("a.b", 5), Plan.from_bytes("p"):
        with pytest.raises(TypeError, match="takes"):
            await call
    for options in {"lock_timeout": float("nan")}, {"variables": {"a": [UNKNOWN]}}:
        with pytest.raises(ConfigurationError):
            workspace(ITEM, **options)


async def test_no_targets_is_not_all_targets(workspace, shop):
    await workspace(ITEM).apply(targets=None)
    with pytest.raises(ConfigurationError, match="No targets"):
        await workspace(ITEM).apply(mode="destroy", targets=(each for each in ()))
    assert len(shop.items) == 1


@pytest.mark.parametrize("answer", ["no", None, 1])
async def test_only_true_approves(workspace, shop, answer):
    async def approve(plan):
        return answer

    with pytest.raises(ApplyError, match="True or False"):
        await workspace(ITEM).apply(approve=approve)
    assert not shop.items


async def test_an_approval_or_an_answer_that_is_cancelled_is_a_failure(workspace, shop):
    async def cancelled(_):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    with pytest.raises(ApplyError, match="was cancelled"):
        await workspace(ITEM).apply(approve=cancelled)
    asks = Answers({"var.a": 1})
    with pytest.raises(ConfigurationError, match="a string or None"):
        await workspace('variable "a" {}', input=asks).plan()
    asks.ask = cancelled
    with pytest.raises(ConfigurationError, match="The input failed"):
        await workspace('variable "a" {}', input=asks).plan()
    assert not shop.items


async def test_a_first_plan_does_not_start_a_state_in_another_backend(engine, shop, tmp_path):
    source = configuration(ITEM, directory=tmp_path)
    plan = await engine.workspace(source, backend=MemoryBackend()).plan()
    with pytest.raises(PlanError, match="another backend"):
        await engine.workspace(source).apply(plan)
    assert not shop.items


@pytest.mark.parametrize("name", ["terraform.tfvars", "user_data.tpl", "/main.tf", "main"])
def test_a_string_that_nothing_would_read_is_refused(name):
    with pytest.raises(ConfigurationError, match="would never be read"):
        Configuration.from_strings({"main.tf": "", name: ""})


async def test_an_engine_that_was_left_says_so():
    async with Engine() as engine:
        workspace = engine.workspace(configuration(""), backend=MemoryBackend())
    with pytest.raises(StoppedError, match="has been left"):
        await workspace.state()
    with pytest.raises(RuntimeError, match="new one"):
        await engine.__aenter__()


async def test_a_plan_is_saved_through_a_link(workspace, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    await (await workspace(ITEM).plan()).save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (await Plan.load(tmp_path / "real")).has_changes


def test_an_error_can_be_made_from_a_message():
    assert str(ConfigurationError("No such tenant")) == "No such tenant"
