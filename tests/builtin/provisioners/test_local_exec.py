import asyncio
import os
import subprocess
import sys

import anyio
import pytest

from asyncengine.builtin.provisioners import local_exec
from asyncengine.builtin.provisioners.transcript import MAX_LINE
from asyncengine.errors import ProviderError
from tests.support.provisioning import Run, eventually, is_running

pytestmark = pytest.mark.anyio

WAITS_WITH_A_CHILD = "sleep 600 & echo $$ $!; wait"


@pytest.fixture(params=[False, True], ids=["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


async def all_end(line):
    pids = [int(each) for each in line.split()]
    assert len(pids) == 2
    await eventually(lambda: not any(map(is_running, pids)))


async def test_both_streams_arrive_in_order_as_lines(run):
    await run.provision("local-exec", command=r"echo a; echo b >/dev/stderr; printf 'c\r\n\nd'; cat")
    assert run.lines[0].startswith('Executing: ["/bin/sh" "-c" "echo a;')
    assert run.lines[1:] == ["a", "b", "c", "", "d"]


async def test_output_arrives_while_the_command_runs(run, tmp_path):
    run.on_line = lambda line: line == "ready" and (tmp_path / "go").touch()
    await run.provision("local-exec", command="echo ready; until [ -e go ]; do sleep 0.01; done; echo done")
    assert run.lines[1:] == ["ready", "done"]


async def test_environment_is_the_hosts_and_the_blocks_only(run, tmp_path, monkeypatch):
    monkeypatch.setenv("NOT_FOR_TENANTS", "1")
    (tmp_path / "sub dir").mkdir()
    run.env.update(A="host", B="host")
    names = ["A", "B", "odd-name", "NONE", "NOT_FOR_TENANTS"]
    await run.provision(
        "local-exec",
        interpreter=[sys.executable, None, "-c"],
        command=f"import os; print(os.getcwd()); print(*map(os.environ.get, {names}))",
        working_dir="sub dir",
        environment={"B": "$(x)", "odd-name": "y", "NONE": None},
        quiet=True,
    )
    assert run.lines == [
        "Executing: Suppressed by quiet=true",
        str(tmp_path.resolve() / "sub dir"),
        "host $(x) y None None",
    ]


async def test_long_lines_and_invalid_utf8(run):
    script = r"import sys; sys.stdout.buffer.write('€'.encode() * 300_000 + b'\na\xffb\n\xe2\x82')"
    await run.provision("local-exec", interpreter=[sys.executable, "-c"], command=script)
    assert "".join(run.lines[1:-2]) == "€" * 300_000
    assert max(map(len, run.lines)) == MAX_LINE
    assert run.lines[-2:] == ["a\ufffdb", "\ufffd"]


async def test_a_slow_reader_loses_nothing(run):
    async def slowly(line):
        run.lines.append(line)
        if line == "1":
            await anyio.sleep(0.5)

    run.output = slowly
    await run.provision("local-exec", command="echo 1; sleep 0.05; seq 2 5000")
    assert run.lines[1:] == [str(each) for each in range(1, 5001)]


async def test_failure_gives_the_status_and_the_tail(run):
    with pytest.raises(ProviderError) as caught:
        await run.provision("local-exec", command="echo first; seq 5000; exit 7")
    (diagnostic,) = caught.value.diagnostics
    assert diagnostic.summary.endswith("exit status 7")
    assert diagnostic.detail.endswith("4999\n5000")
    assert "first" not in diagnostic.detail


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": ""}, "empty"),
        ({"command": "kill -9 $$"}, "signal 9"),
        ({"command": "exec >&- 2>&-; sleep 0.05; exit 3"}, "exit status 3"),
        ({"command": "true", "working_dir": "absent"}, "working_dir.*absent"),
        ({"command": "true", "interpreter": ["no-such-program"]}, "interpreter.*no-such-program"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "true", "environment": {"a=b": "c"}}, "name holds ="),
    ],
)
async def test_faults_are_named(run, arguments, message):
    with pytest.raises(ProviderError, match=message):
        await run.provision("local-exec", **arguments)


async def test_nothing_starts_after_a_stop(run, tmp_path):
    run.host.stop.request()
    with pytest.raises(ProviderError, match="stopped"):
        await run.provision("local-exec", command="touch ran")
    assert not (tmp_path / "ran").exists()


async def test_a_stop_lets_the_command_clean_up_and_still_fails(run, monkeypatch):
    monkeypatch.setattr(local_exec, "_GRACE_SECONDS", 30)
    run.on_line = lambda line: line[0].isdigit() and run.host.stop.request()
    with pytest.raises(ProviderError, match="stopped"):
        await run.provision("local-exec", command=f"trap 'echo tidied; exit 0' TERM; {WAITS_WITH_A_CHILD}")
    assert run.lines[-1] == "tidied"
    await all_end(run.lines[1])


async def test_a_stop_kills_a_group_that_ignores_it(run, monkeypatch):
    monkeypatch.setattr(local_exec, "_GRACE_SECONDS", 0.05)
    run.on_line = lambda line: line[0].isdigit() and run.host.stop.request()
    with pytest.raises(ProviderError, match="stopped"):
        await run.provision("local-exec", command=f"trap '' TERM; {WAITS_WITH_A_CHILD}")
    await all_end(run.lines[1])


async def test_cancellation_kills_the_group(run):
    task = asyncio.create_task(run.provision("local-exec", command=WAITS_WITH_A_CHILD))
    await eventually(lambda: len(run.lines) == 2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await all_end(run.lines[1])


async def test_a_failing_reader_kills_the_group_and_keeps_its_exception(run):
    run.on_line = lambda line: line[0].isdigit() and 1 / 0
    with pytest.raises(ZeroDivisionError):
        await run.provision("local-exec", command=WAITS_WITH_A_CHILD)
    await all_end(run.lines[1])


def engine_process(directory, command):
    script = (
        "import anyio, functools, pathlib, sys; from tests.support.provisioning import Run;"
        "run = Run(pathlib.Path(sys.argv[1])); run.on_line = functools.partial(print, flush=True);"
        "anyio.run(functools.partial(run.provision, 'local-exec', command=sys.argv[2]))"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-c", script, directory, command], stdout=subprocess.PIPE, env=env
    )


async def test_the_group_dies_with_a_killed_engine(tmp_path):
    with engine_process(tmp_path, WAITS_WITH_A_CHILD) as engine:
        engine.stdout.readline()
        line = engine.stdout.readline()
        engine.kill()
    await all_end(line)


async def test_a_command_dies_with_an_engine_that_is_killed_as_it_starts(tmp_path):
    script = """if True:
        import anyio, functools, os, pathlib, sys
        from asyncengine.guard import Guard
        from tests.support.provisioning import Run

        Guard.watch = lambda _, group: (print(group, flush=True), os.kill(os.getpid(), 9))
        arguments = {"interpreter": [sys.executable, "-c"], "command": "import time; time.sleep(600)"}
        anyio.run(functools.partial(Run(pathlib.Path(sys.argv[1])).provision, "local-exec", **arguments))
    """
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    engine = await anyio.run_process([sys.executable, "-c", script, tmp_path], env=env, check=False)
    assert engine.returncode == -9
    await eventually(lambda: not is_running(int(engine.stdout)))


async def test_a_daemon_outlives_the_engine_and_can_still_print(tmp_path):
    daemon = "for i in $(seq 3000); do echo waiting; [ -e go ] && break; sleep 0.01; done; touch survived"
    with engine_process(tmp_path, f"({daemon}) &") as engine:
        engine.communicate()
    assert engine.returncode == 0
    assert not (tmp_path / "survived").exists()
    (tmp_path / "go").touch()
    await eventually((tmp_path / "survived").exists)


async def test_many_at_once_leave_no_descriptor_open(tmp_path):
    await Run(tmp_path).provision("local-exec", command="true")
    before = len(os.listdir("/dev/fd"))
    runs = [Run(tmp_path) for _ in range(50)]
    await asyncio.gather(*(run.provision("local-exec", command=f"echo {n}") for n, run in enumerate(runs)))
    assert [run.lines[1:] for run in runs] == [[str(n)] for n in range(50)]
    assert len(os.listdir("/dev/fd")) <= before
