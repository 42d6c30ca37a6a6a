import asyncio
import uuid
from pathlib import Path

import psycopg
import pytest

from asyncengine.fleet import FleetError, RunStatus
from asyncengine.fleet.database import Claim, Database, Decision
from asyncengine.fleet.messages import Options, Order, Outcome, Step

pytestmark = pytest.mark.anyio

SAMPLE = Path(__file__).with_name("samples") / "version_1.sql"
ORDER = Order("run-1", "shop", Options("normal", False, 60, 30))


@pytest.fixture
def url(fleet_database):
    name = f"fleet_{uuid.uuid4().hex}"
    execute(fleet_database, f"CREATE DATABASE {name}")
    return fleet_database.replace("/postgres?", f"/{name}?")


@pytest.fixture
async def database(url):
    database = Database(url, {})
    yield database
    await database.close()


def execute(url, statements):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statements)


async def test_tables_of_version_1_are_read(url, database):
    execute(url, SAMPLE.read_text())
    assert await database.statuses("batch-1") == [
        RunStatus(
            id="run-1",
            workspace="shop",
            phase="in-doubt",
            plan_id="plan-1",
            done=1,
            total=3,
            in_doubt={"disk_thing.b": "create"},
            messages=("A warning",),
        )
    ]
    assert await database.rendered_plan("plan-1") == "The diff"
    claim = Claim(database, Step(ORDER, 2, "plan-1", ["decision-1"]), 2)
    assert await claim.standing() == (True, Outcome("in-doubt", None, {"disk_thing.b": "create"}))
    assert await claim.approved_plan() == (b"saved", True)
    assert await claim.use_decisions() == [Decision("disk_thing.b", "create", True, "i-1")]
    assert await claim.use_decisions() == []


async def test_tables_are_made_once_and_newer_ones_are_refused(url):
    databases = [Database(url, {}) for _ in range(3)]
    assert (
        await asyncio.gather(*(each.run("SELECT version FROM version") for each in databases)) == [[(1,)]] * 3
    )
    execute(url, "UPDATE asyncengine_fleet.version SET version = 99")
    for each in databases:
        await each.close()
    with pytest.raises(FleetError, match="version 99"):
        await databases[0].statuses("run-1")


async def test_an_attempt_that_wakes_up_late_changes_nothing(database):
    await database.add_runs({"shop": "run-1"}, None)
    late, current = Claim(database, Step(ORDER, 1), 5), Claim(database, Step(ORDER, 2, "plan-1"), 1)
    await current.take()
    await late.take()
    await late.conclude(Outcome("failed"))
    assert not await late.report(1, 1)
    assert (await late.standing(), await current.standing()) == ((False, None), (True, None))
    await database.record(["run-1"], Outcome("cancelled"))
    await database.record(["run-1"], Outcome("applying"))
    assert (await current.standing())[1] == Outcome("cancelled")
