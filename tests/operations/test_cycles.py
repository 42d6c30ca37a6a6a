import json

import pytest

from asyncengine import ApplyError, Engine, PlanError

pytestmark = pytest.mark.anyio


async def test_changes_that_wait_for_each_other_are_refused_by_the_plan(tmp_path):
    (tmp_path / "main.tf").write_text('resource "terraform_data" "a" {}\nresource "terraform_data" "b" {}')
    file = tmp_path / "terraform.tfstate"
    async with Engine() as engine:
        workspace = engine.workspace(tmp_path)
        await workspace.apply()
        state = json.loads(file.read_text())
        for resource, other in zip(state["resources"], "ba", strict=True):
            resource["instances"][0]["dependencies"] = [f"terraform_data.{other}"]
        file.write_text(json.dumps(state))
        (tmp_path / "main.tf").write_text("locals {}")

        with pytest.raises(PlanError, match="Cycle among the planned changes") as raised:
            await workspace.plan()
        assert all(f"terraform_data.{name} (delete)" in str(raised.value) for name in "ab")
        with pytest.raises(ApplyError, match="Cycle among the planned changes"):
            await workspace.apply()
    assert json.loads(file.read_text()) == state
