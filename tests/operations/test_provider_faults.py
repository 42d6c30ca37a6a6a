"""A provider that breaks its promises is caught, and never costs an object."""

import json
from dataclasses import replace

import pytest

from asyncengine import ApplyError, PlanError
from asyncengine.addresses import Mode
from asyncengine.providers.protocol import Reply
from asyncengine.schema.blocks import ResourceSchema
from asyncengine.values.types import STRING
from asyncengine.values.value import NULL, object_of, string, unknown
from tests.support.cloud import THING, Client, failure

pytestmark = pytest.mark.anyio
ONE = 'resource "cloud_thing" "a" { label = "x" }\n'


def with_label(value, label):
    return object_of({**value.data, "label": label})


def instances(state):
    return [each for resource in json.loads(state.to_json())["resources"] for each in resource["instances"]]


async def test_a_plan_that_contradicts_the_configuration_is_refused(workspace, monkeypatch):
    async def plan(self, subject, prior, proposed, config, private):
        return Reply(with_label(proposed, string("other")))

    monkeypatch.setattr(Client, "plan", plan)
    with pytest.raises(PlanError, match=r"main.tf:1: cloud_thing.a: Invalid plan.*label"):
        await workspace(ONE).plan()


async def test_a_final_plan_that_departs_from_the_approved_one_is_not_applied(workspace, cloud, tmp_path):
    (tmp_path / "label").write_text("approved")
    shop = workspace('resource "cloud_thing" "a" { label = file("label") }')
    plan = await shop.plan()
    (tmp_path / "label").write_text("edited since")
    with pytest.raises(ApplyError, match="final plan differs"):
        await shop.apply(plan)
    assert cloud.calls == []


@pytest.mark.parametrize(("label", "kept"), [(string("other"), "other"), (unknown(STRING), None)])
async def test_a_result_that_departs_from_the_plan_is_kept_tainted(workspace, cloud, label, kept):
    async def after(action, address, value):
        return Reply(with_label(value, label))

    cloud.after = after
    with pytest.raises(ApplyError, match="differs from the plan") as raised:
        await workspace(ONE + 'resource "cloud_thing" "b" { label = cloud_thing.a.id }').apply()
    result = raised.value.result
    assert (result.failed, result.skipped) == (("cloud_thing.a",), ("cloud_thing.b",))
    [stored] = instances(result.state)
    assert (stored["status"], stored["attributes"]["label"]) == ("tainted", kept)


async def test_the_old_sdk_may_depart_from_its_plan(workspace, cloud):
    async def after(action, address, value):
        return Reply(with_label(value, string("X")), legacy=True)

    cloud.after = after
    assert (await workspace(ONE).apply()).state.attributes("cloud_thing.a")["label"] == "X"


@pytest.mark.parametrize("text", [ONE.replace("x", "y"), "# gone"])
async def test_a_failed_update_or_delete_keeps_the_object(workspace, cloud, text):
    async def before(action, address):
        return None if action == "read" else failure("Denied")

    await workspace(ONE).apply()
    cloud.before = before
    with pytest.raises(ApplyError, match="Denied") as raised:
        await workspace(text).apply()
    [stored] = instances(raised.value.result.state)
    assert (stored["attributes"]["label"], stored.get("status")) == ("x", None)


def move_to_version(cloud, version):
    first = cloud.schema

    async def schema(host):
        return replace(
            await first(host), resources={Mode.MANAGED: {"cloud_thing": ResourceSchema(THING, version)}}
        )

    cloud.schema = schema


async def test_an_object_is_upgraded_and_never_downgraded(workspace, cloud, monkeypatch):
    await workspace(ONE).apply()
    upgrade, seen = Client.upgrade, []

    async def noting(self, subject, stored):
        seen.append(stored.version)
        return await upgrade(self, subject, stored)

    monkeypatch.setattr(Client, "upgrade", noting)
    move_to_version(cloud, 2)
    [stored] = instances((await workspace(ONE).apply()).state)
    assert (seen, stored["schema_version"]) == ([0], 2)
    move_to_version(cloud, 1)
    with pytest.raises(PlanError, match="newer provider"):
        await workspace(ONE).plan()


async def test_an_upgrade_that_gives_nothing_does_not_forget_the_object(workspace, monkeypatch):
    async def upgrade(self, subject, stored):
        return Reply(NULL)

    await workspace(ONE).apply()
    monkeypatch.setattr(Client, "upgrade", upgrade)
    with pytest.raises(PlanError, match="Invalid upgraded object"):
        await workspace(ONE).apply()
    assert (await workspace(ONE).state()).addresses == ("cloud_thing.a",)


async def test_a_secret_that_a_provider_quotes_is_hidden(workspace, cloud):
    async def before(action, address):
        return failure('Bad label "hunter2"')

    cloud.before = before
    with pytest.raises(ApplyError, match=r'Bad label "\(sensitive value\)"'):
        await workspace('resource "cloud_thing" "a" { label = sensitive("hunter2") }').apply()


async def test_a_write_only_argument_reaches_the_provider_and_nothing_else(workspace, cloud):
    text = """
        variable "secret" { ephemeral = true }
        resource "cloud_thing" "a" { password = var.secret }"""
    shop = workspace(text, variables={"secret": "hunter2"})
    plan = await shop.plan()
    result = await shop.apply(plan)
    assert cloud.last_config.data["password"].data == "hunter2"
    assert "hunter2" not in plan.to_json() + plan.render() + result.state.to_json()
    assert not (await workspace(text, variables={"secret": "other"}).plan()).has_changes
