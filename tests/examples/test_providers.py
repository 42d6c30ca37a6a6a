import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest

from asyncengine import AsyncEngineError, Engine

EXAMPLES = Path(__file__).parents[2] / "examples"
TOKEN = "example-token"
WEB = "cloud_server.web"


@pytest.fixture
def load(monkeypatch):
    def load(example, name):
        spec = importlib.util.spec_from_file_location(name, EXAMPLES / example / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load


def copy(example, tmp_path):
    leftovers = shutil.ignore_patterns("*.tfstate*", "cloud", "*.json")
    return shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=leftovers)


def run_readme(folder):
    """Runs the README's applies, and gives what each printed."""
    lines = [
        line for line in (folder / "README.md").read_text().splitlines() if line.startswith("asyncengine ")
    ]
    commands = [[sys.executable, "-P", "-m", *shlex.split(line, comments=True)] for line in lines]
    return [subprocess.check_output([*each, "-auto-approve"], cwd=folder, text=True) for each in commands]


def test_the_client_of_a_redis_changes_in_the_same_apply_and_only_with_the_port(tmp_path):
    created, resized, opened = run_readme(copy("redis_provider", tmp_path))
    assert "redis://cache:6379" in created
    assert "0 added, 1 changed" in resized
    assert "0 added, 2 changed" in opened
    assert "redis://cache:16379" in opened


@pytest.mark.anyio
async def test_a_pipeline_keeps_its_order_and_repairs_another(tmp_path, load):
    folder = copy("ordered_blocks", tmp_path)
    run_readme(folder)
    file = folder / "release.pipeline.json"
    steps = json.loads(file.read_text())
    assert [step[1] for step in steps] == ["make build", "python:3.12", "python:3.13", "make publish"]
    async with Engine(providers={"acme/ci": load("ordered_blocks", "pipeline_provider").Ci}) as engine:
        workspace = engine.workspace(folder)
        assert (await workspace.apply()).changed == 0
        file.write_text(json.dumps([steps[0], steps[3], steps[1], steps[2]]))
        assert (await workspace.apply()).changed == 1
    assert json.loads(file.read_text()) == steps


@pytest.fixture
def api(load):
    with load("http_provider", "cloud_api").CloudApi(TOKEN) as api:
        thread = threading.Thread(target=api.serve_forever, args=(0.01,))
        thread.start()
        yield api
        api.shutdown()
        thread.join()


@pytest.fixture
def cloud(api, load, tmp_path):
    engine = Engine(providers={"acme/cloud": load("http_provider", "cloud_provider").Cloud})
    folder = copy("http_provider", tmp_path)
    return lambda token=TOKEN: engine.workspace(folder, env={"CLOUD_URL": api.url, "CLOUD_TOKEN": token})


@pytest.mark.anyio
async def test_a_server_is_created_repaired_and_destroyed(api, cloud):
    result = await cloud().apply()
    [server] = api.servers.values()
    assert result.outputs == {"hostname": server["hostname"]}
    server["size"] = "large"
    assert (await cloud().apply()).changed == 1
    assert server["size"] == "medium"
    api.servers.clear()
    assert (await cloud().apply()).added == 1
    with pytest.raises(AsyncEngineError, match="401 Unauthorized"):
        await cloud("wrong").apply(mode="destroy")
    await cloud().apply(mode="destroy")
    assert api.servers == {}


@pytest.mark.anyio
async def test_a_server_is_imported(api, cloud):
    _, server = api.answer("POST", "/servers", {"name": "web", "size": "medium", "labels": {"team": "shop"}})
    with pytest.raises(AsyncEngineError, match="Nothing to import"):
        await cloud().import_resource(WEB, "srv-missing")
    assert (await cloud().import_resource(WEB, server["id"])).attributes(WEB)["id"] == server["id"]
    assert (await cloud().apply()).applied == ()


@pytest.mark.anyio
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
async def test_a_server_is_not_lost_if_the_engine_ends_during_its_boot(api, cloud, ending):
    api.boot_polls = sys.maxsize
    command = [sys.executable, "-m", "asyncengine", "apply", "-auto-approve"]
    command += ["--provider", "acme/cloud=cloud_provider:Cloud"]
    env = {**os.environ, "CLOUD_URL": api.url, "CLOUD_TOKEN": TOKEN}
    with subprocess.Popen(command, cwd=cloud().directory, env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(each["polls"] for each in list(api.servers.values())):
            await anyio.sleep(0.02)
        process.send_signal(ending)
    [first] = api.servers
    assert (await cloud().state()).attributes(WEB)["id"] == first
    api.boot_polls = 1
    result = await cloud().apply()
    assert (result.added, result.destroyed) == (1, 1)
    assert list(api.servers) == [result.state.attributes(WEB)["id"]]
