"""What the recorded scenarios cannot show: warnings, check results, and where we differ from OpenTofu."""

import json

import pytest

from asyncengine import AsyncEngineError

pytestmark = pytest.mark.anyio


def ignoring(value, path):
    return (
        f'resource "terraform_data" "a" {{\n input = {value}\n lifecycle {{ ignore_changes = [{path}] }}\n}}'
    )


async def test_an_ignored_part_of_a_sensitive_object_causes_no_update(workspace):
    first = workspace(ignoring("sensitive({ x = 1, y = 1 })", "input.x"))
    await first.apply(await first.plan())
    assert not (await workspace(ignoring("sensitive({ x = 2, y = 1 })", "input.x")).plan()).has_changes


async def test_a_map_that_is_not_known_yet_is_ignored(workspace):
    first = workspace(ignoring("tomap({ x = 1 })", "input"))
    await first.apply(await first.plan())
    unknown = 'transpose({ x = split(",", terraform_data.new.id) })'
    plan = await workspace(ignoring(unknown, "input") + '\nresource "terraform_data" "new" {}').plan()
    assert [change.address for change in plan.changes] == ["terraform_data.new"]


async def test_a_data_source_cannot_trigger_a_replacement(workspace):
    text = 'resource "terraform_data" "a" {\n lifecycle { replace_triggered_by = [data.cloud_thing.b] }\n}'
    with pytest.raises(AsyncEngineError, match="managed resource"):
        await workspace(text).plan()


async def test_a_check_whose_data_source_cannot_be_read_fails(workspace):
    checked = workspace("""
        check "c" {
          data "terraform_remote_state" "probe" {
            backend = "local"
            config  = { path = "absent.tfstate" }
          }
          assert {
            condition     = data.terraform_remote_state.probe.outputs.up
            error_message = "Down."
          }
        }
    """)
    plan = await checked.plan()
    assert [each["status"] for each in json.loads(plan.to_json())["checks"]] == ["fail"]
    assert "A check has no result yet" in [each.summary for each in plan.warnings]


async def test_a_block_without_instances_passes_its_conditions(workspace):
    empty = workspace("""
        resource "terraform_data" "a" {
          count = 0
          lifecycle {
            postcondition {
              condition     = self.id != ""
              error_message = "No id."
            }
          }
        }
    """)
    plan = await empty.plan()
    assert [each["status"] for each in json.loads(plan.to_json())["checks"]] == ["pass"]
