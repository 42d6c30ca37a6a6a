"""Our command line gives the results that were recorded from OpenTofu."""

import re
from pathlib import Path

import pytest

from tests.conformance.runner import expressions, scenarios
from tests.conformance.runner.engine import Engine, environment, program
from tests.support.command import CommandServer

HERE = Path(__file__).parent
PLUGIN_TYPE = re.compile(r'^(resource|data) "(?!terraform_)', re.MULTILINE)


def files(pattern):
    found = sorted(HERE.glob(pattern))
    assert found, pattern
    return pytest.mark.parametrize("file", found, ids=lambda file: f"{file.parent.name}/{file.stem}")


@pytest.fixture(scope="module")
def server():
    with CommandServer() as server:
        yield server


@pytest.fixture
def ours(server, file, tmp_path, request):
    needs_plugins = file.parent.name == "plugins" or PLUGIN_TYPE.search(file.read_text("utf-8"))
    mirror = request.getfixturevalue("plugin_mirror") if needs_plugins else None
    return Engine(server.run, environment(tmp_path, mirror))


@files("expressions/*.jsonl")
def test_expressions(file, ours):
    assert expressions.check(file, ours) == []


@files("scenarios/*/*.scenario")
def test_scenario(file, ours):
    assert scenarios.check(file, [ours]) is None


@files("scenarios/*/*.scenario")
def test_scenario_taking_turns_with_tofu(file, ours, tofu):
    assert scenarios.check(file, [ours, Engine(program(tofu), ours.env)]) is None
