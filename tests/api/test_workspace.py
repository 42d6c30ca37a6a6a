import asyncio
import json
import pickle
import stat
import subprocess
import sys

import pytest

from asyncengine import (
    UNKNOWN,
    Action,
    ApplyError,
    Configuration,
    ConfigurationError,
    Engine,
    Hook,
    InstallError,
    LockError,
    Plan,
    PlanError,
    StalePlanError,
    StateError,
)
from asyncengine.backends import MemoryBackend
from tests.support.embedding import configuration

pytestmark = pytest.mark.anyio

PAIR = """
variable "name" { default = "a" }
resource "shop_item" "a" { name = var.name }
resource "shop_item" "b" { name = "after ${shop_item.a.id}" }
output "id" { value = shop_item.a.id }
"""
A, B = "shop_item.a", "shop_item.b"
LATE_COUNT = """
resource "shop_item" "a" { name = "a" }
resource "shop_item" "b" {
  count = length(shop_item.a.id) - 2
  name  = "b"
}
"""


def actions(plan):
    return {change.address: change.action for change in plan.changes}


async def test_a_plan_holds_plain_values_and_changes_nothing(workspace, shop):
    plan = await workspace(PAIR).plan()
    first = plan.changes[0]
    assert (first.address, first.type, first.before) == (A, "shop_item", None)
    assert first.provider.endswith("/shop")
    assert first.after == {"id": UNKNOWN, "name": "a", "note": None, "password": None}
    assert (plan.mode, plan.has_changes, plan.drift, plan.warnings) == ("normal", True, (), ())
    assert (plan.outputs["id"].action, plan.outputs["id"].after) == (Action.CREATE, UNKNOWN)
    assert A in plan.render()
    assert "\x1b[" in plan.render(color=True)
    assert [each["address"] for each in json.loads(plan.to_json())["resource_changes"]] == [A, B]
    assert not shop.items
    assert (await workspace(PAIR).state()).addresses == ()


async def test_apply_update_and_destroy(workspace, shop):
    made = await workspace(PAIR).apply()
    assert (made.applied, made.added, made.outputs, made.stopped) == ((A, B), 2, {"id": "id-1"}, False)
    assert not (await workspace(PAIR).plan()).has_changes
    changed = await workspace(PAIR, variables={"name": "z"}).apply()
    assert (changed.applied, changed.changed) == ((A,), 1)
    assert changed.state.lineage == made.state.lineage != ""
    assert changed.state.serial > made.state.serial
    assert made.state.attributes(A)["name"] == "a"
    assert shop.matches(changed.state)
    gone = await workspace(PAIR).apply(mode="destroy")
    assert (gone.destroyed, gone.outputs, shop.items) == (2, {}, {})
    with pytest.raises(KeyError):
        gone.state.attributes(A)


async def test_targets_excludes_and_replace(workspace):
    pair = workspace(PAIR)
    assert list(actions(await pair.plan(targets=[A]))) == [A]
    assert list(actions(await pair.plan(excludes=iter([B])))) == [A]
    await pair.apply()
    [change] = (await pair.plan(replace=[B])).changes
    assert (change.action, change.reason) == (Action.DELETE_THEN_CREATE, "replace_by_request")


async def test_drift_is_seen_unless_the_refresh_is_skipped(workspace, shop):
    pair = workspace(PAIR)
    await pair.apply()
    shop.items["id-1"] = "edited"
    assert not (await pair.plan(refresh=False)).has_changes
    plan = await pair.plan(mode="refresh-only")
    assert plan.changes == ()
    assert [(each.before["name"], each.after["name"]) for each in plan.drift] == [("a", "edited")]
    assert (await pair.refresh()).state.attributes(A)["name"] == "edited"
    assert shop.items["id-1"] == "edited"


async def test_a_move_is_listed_though_nothing_changes(workspace):
    await workspace('resource "shop_item" "old" { name = "a" }').apply()
    moved = 'resource "shop_item" "a" { name = "a" }\nmoved {\nfrom = shop_item.old\nto = shop_item.a\n}'
    [change] = (await workspace(moved).plan()).changes
    assert (change.action, change.previous_address, change.deposed) == (Action.NO_OP, "shop_item.old", None)


async def test_import(workspace, shop):
    shop.items["id-9"] = "found"
    state = await workspace(PAIR).import_resource(A, "id-9")
    assert state.attributes(A)["name"] == "found"
    with pytest.raises(StateError, match="Already managed"):
        await workspace(PAIR).import_resource(A, "id-9")
    with pytest.raises(ConfigurationError, match="not declared"):
        await workspace(PAIR).import_resource("shop_item.c", "id-9")
    with pytest.raises(PlanError):
        await workspace(PAIR).import_resource(B, "missing")
    assert (await workspace(PAIR).state()).addresses == (A,)


async def test_evaluate_in_any_module(engine):
    files = {
        "main.tf": 'module "m" {\nsource = "./m"\nfor_each = toset(["x", "y"])\nn = each.key\n}',
        "m/main.tf": 'variable "n" {}\nresource "terraform_data" "d" { input = upper(var.n) }',
    }
    workspace = engine.workspace(Configuration.from_strings(files), backend=MemoryBackend())
    assert await workspace.evaluate("terraform_data.d.id", module='module.m["x"]') is UNKNOWN
    await workspace.apply()
    assert await workspace.evaluate("[var.n, terraform_data.d.output]", module='module.m["y"]') == ["y", "Y"]
    assert await workspace.evaluate("keys(module.m)") == ["x", "y"]
    for expression, module in [("var.n", ""), ("1 +", ""), ("1", 'module.m["z"]')]:
        with pytest.raises(ConfigurationError):
            await workspace.evaluate(expression, module=module)


async def test_validate_needs_no_values_and_places_each_mistake(workspace):
    assert await workspace('variable "v" {}\nresource "shop_item" "a" { name = var.v }').validate() == ()
    with pytest.raises(ConfigurationError) as caught:
        await workspace('resource "shop_item" "a" {\n  name = "a"\n  nmae = 1\n}').validate()
    [problem] = caught.value.diagnostics
    assert (problem.range.filename, problem.range.line, problem.range.column) == ("main.tf", 3, 3)


async def test_schemas_graph_and_why(workspace):
    pair = workspace(PAIR)
    [schema] = (await pair.schemas())["provider_schemas"].values()
    assert schema["resource_schemas"]["shop_item"]["block"]["attributes"]["password"]["sensitive"]
    graph = await pair.graph()
    assert A in graph.dependencies[B]
    assert f'"{B}" -> "{A}"' in graph.to_dot()
    assert graph.to_mermaid().startswith("flowchart")
    assert f"{A} (create)" in (await pair.graph(await pair.plan())).dependencies[f"{B} (create)"]
    [wait] = await pair.why(B, A)
    assert (wait.waiter, wait.awaited, wait.range.line) == (B, A, 4)
    assert await pair.why(A, B) == ()


async def test_a_saved_plan_is_applied_by_another_process_without_the_files(engine, tmp_path):
    main, saved = tmp_path / "main.tf", tmp_path / "saved"
    main.write_text('variable "v" {}\nresource "terraform_data" "a" { input = var.v }')
    workspace = engine.workspace(tmp_path, variables={"v": "planned"})
    plan = await workspace.plan()
    await plan.save(saved)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    main.unlink()
    script = (
        "import asyncio, sys; from asyncengine import Engine, Plan\n"
        "async def main():\n"
        "    async with Engine() as engine:\n"
        "        await engine.workspace(sys.argv[1]).apply(await Plan.load(sys.argv[2]))\n"
        "asyncio.run(main())"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path, saved], check=True)
    assert (await workspace.state()).attributes("terraform_data.a")["output"]["value"] == "planned"
    assert await workspace.is_stale(plan)


async def test_a_stale_plan_is_refused(workspace, shop):
    pair = workspace(PAIR)
    plan = await Plan.from_bytes(await (await pair.plan()).to_bytes())
    assert not await pair.is_stale(plan)
    await pair.apply(targets=[A])
    assert await pair.is_stale(plan)
    with pytest.raises(StalePlanError):
        await pair.apply(plan)
    assert list(shop.items) == ["id-1"]


async def test_a_plan_is_applied_only_as_it_was_made(workspace, shop):
    plan = await workspace(PAIR).plan()
    for method in ("apply", "is_stale"):
        with pytest.raises(PlanError, match="another workspace"):
            await getattr(workspace(PAIR, name="other"), method)(plan)
    with pytest.raises(ConfigurationError, match="cannot be changed now"):
        await workspace(PAIR, variables={"name": "z"}).apply(plan)
    with pytest.raises(ConfigurationError, match="targets"):
        await workspace(PAIR).apply(plan, targets=[A])
    with pytest.raises(TypeError, match=r"Plan\.load"):
        await workspace(PAIR).apply("saved.plan")
    with pytest.raises(TypeError, match=r"Plan\.load"):
        await workspace(PAIR).apply("")
    assert not shop.items


async def test_plan_files_that_cannot_be_used(workspace, tmp_path):
    with pytest.raises(PlanError):
        await Plan.from_bytes(b"nonsense")
    with pytest.raises(PlanError, match="Cannot read"):
        await Plan.load(tmp_path / "missing")
    with pytest.raises(PlanError, match="Cannot save"):
        await (await workspace(PAIR).plan()).save(tmp_path / "missing" / "plan")


async def test_converge_plans_again_and_has_each_round_approved(workspace, shop):
    with pytest.raises(PlanError):
        await workspace(LATE_COUNT).apply()
    rounds = []

    async def approve(plan):
        rounds.append((list(actions(plan)), plan.deferred))
        return True

    result = await workspace(LATE_COUNT).apply(converge=True, approve=approve)
    assert rounds == [([A], (B,)), ([f"{B}[0]", f"{B}[1]"], ())]
    assert result.added == 3
    assert shop.matches(result.state)


async def test_a_refused_second_round_keeps_the_first(workspace, shop):
    async def approve(plan):
        return bool(plan.deferred)

    with pytest.raises(ApplyError, match="not approved") as caught:
        await workspace(LATE_COUNT).apply(converge=True, approve=approve)
    assert (caught.value.result.applied, len(caught.value.result.skipped)) == ((A,), 2)
    assert shop.matches(await workspace(LATE_COUNT).state())


async def test_a_failure_carries_the_partial_result(workspace, shop):
    async def creating(item, context):
        if item.name == "a":
            raise RuntimeError("sold out")

    shop.creating = creating
    with pytest.raises(ApplyError, match="sold out") as caught:
        await workspace(PAIR + 'resource "shop_item" "c" { name = "c" }').apply()
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        result = error.result
        assert (result.applied, result.failed, result.skipped) == (("shop_item.c",), (A,), (B,))
        assert error.diagnostics[0].address == A
        assert shop.matches(result.state)


async def test_the_state_is_locked_but_readable_during_an_apply(workspace, shop):
    reached, release = shop.hold("after id-1")
    applying = asyncio.create_task(workspace(PAIR).apply())
    await reached.wait()
    assert (await workspace(PAIR).state()).addresses == (A,)
    with pytest.raises(LockError):
        await workspace(PAIR).plan()
    assert list(actions(await workspace(PAIR, lock=False).plan())) == [B]
    patient = asyncio.create_task(workspace(PAIR, lock_timeout=60).plan())
    release.set()
    await applying
    assert not (await patient).has_changes


async def test_a_configuration_is_parsed_once_and_a_path_each_time(engine, tmp_path):
    main = tmp_path / "main.tf"
    main.write_text('output "o" { value = "old ${terraform.workspace}" }')
    shared = Configuration.from_folder(tmp_path)

    async def output(source, name):
        return (await engine.workspace(source, name=name, backend=MemoryBackend()).apply()).outputs["o"]

    assert await asyncio.gather(output(shared, "a"), output(tmp_path, "b")) == ["old a", "old b"]
    main.write_text('output "o" { value = "new" }')
    assert await asyncio.gather(output(shared, "c"), output(tmp_path, "d")) == ["old c", "new"]


async def test_a_module_source_that_uses_a_variable_is_each_workspaces_own(engine):
    shared = Configuration.from_strings(
        {
            "main.tf": 'variable "m" {}\nmodule "m" { source = "./${var.m}" }',
            "x/main.tf": 'output "o" { value = "x" }',
            "y/main.tf": 'output "o" { value = "y" }',
        }
    )
    for name in "xy":
        workspace = engine.workspace(shared, variables={"m": name}, backend=MemoryBackend())
        assert await workspace.evaluate("module.m.o") == name


async def test_strings_keep_their_state_in_a_directory_or_nowhere(engine, tmp_path):
    (tmp_path / "note").write_text("hello")
    text = 'output "o" { value = file("note") }'
    workspace = engine.workspace(configuration(text, directory=tmp_path))
    assert (await workspace.apply()).outputs == {"o": "hello"}
    assert (workspace.name, workspace.directory) == ("default", tmp_path)
    assert (tmp_path / "terraform.tfstate").exists()
    with pytest.raises(ConfigurationError, match="Nowhere to keep the state"):
        await engine.workspace(configuration(text)).apply()


async def test_a_missing_or_empty_folder_is_not_a_plan_to_destroy(engine, tmp_path):
    for folder in tmp_path, tmp_path / "missing":
        with pytest.raises(ConfigurationError):
            await engine.workspace(folder).plan()
    assert not list(tmp_path.iterdir())


async def test_a_plugin_needs_init(engine, tmp_path):
    (tmp_path / "main.tf").write_text('resource "null_resource" "a" {}')
    with pytest.raises(InstallError, match="init"):
        await engine.workspace(tmp_path, env={}).plan()


@pytest.mark.parametrize(
    "options",
    [{"mode": "up"}, {"parallelism": 0}, {"targets": ["a..b"]}, {"targets": [A], "excludes": [B]}],
    ids=str,
)
async def test_bad_options_are_refused(workspace, options):
    with pytest.raises(ConfigurationError):
        await workspace(PAIR).plan(**options)


@pytest.mark.parametrize(
    "options",
    [{"hooks": [Hook]}, {"backend": MemoryBackend}, {"env": {"A": 1}}, {"variables": "a"}, {"limits": [5]}],
    ids=lambda options: next(iter(options)),
)
def test_arguments_of_the_wrong_type_are_refused_at_once(options):
    with pytest.raises(TypeError):
        Engine().workspace(".", **options)


async def test_one_string_is_not_taken_for_a_list(workspace):
    with pytest.raises(TypeError):
        await workspace(PAIR).plan(targets=A)
    for option in "plugin_dirs", "backend_config":
        with pytest.raises(TypeError):
            await workspace(PAIR).init(**{option: "/one"})


async def test_a_workspaces_name_cannot_be_a_path(workspace):
    with pytest.raises(ConfigurationError, match="Invalid workspace name"):
        await workspace(PAIR, name="../other").plan()
