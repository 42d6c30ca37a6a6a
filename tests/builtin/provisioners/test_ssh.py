import asyncio
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import asyncssh
import pytest

from asyncengine.builtin.provisioners.connection import read_connection
from asyncengine.builtin.provisioners.registry import CONNECTION_SCHEMA, PROVISIONERS
from asyncengine.errors import ProviderError
from asyncengine.values.python import UNKNOWN
from tests.support.blocking import blockbuster_ctx
from tests.support.peers import require
from tests.support.provisioning import Run, block_value, eventually, is_running
from tests.support.ssh_server import PASSWORD, new_key, private, public, ssh_server

pytestmark = pytest.mark.anyio


@pytest.fixture
async def run(tmp_path):
    return Run(tmp_path)


@pytest.fixture
async def server(tmp_path):
    require(shutil.which("scp"), "scp")
    async with ssh_server(tmp_path / "home") as server:
        server.login = server.connection | {"password": PASSWORD}
        yield server


@pytest.fixture
async def agent():
    program = require(shutil.which("ssh-agent"), "ssh-agent")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = f"{folder}/agent"
        with subprocess.Popen([program, "-D", "-a", path], stdout=subprocess.PIPE) as process:
            try:
                await eventually(Path(path).exists)
                keys = [new_key("first"), new_key("second")]
                async with asyncssh.connect_agent(path) as client:
                    await client.add_keys(keys)
                yield path, keys
            finally:
                process.terminate()


async def connects(run, connection):
    await run.provision("remote-exec", connection, inline=["echo hello"])
    return run.lines[-1] == "hello"


async def first_refusal(run, connection):
    run.on_line = lambda line: "Trying again" in line and run.host.stop.request()
    with pytest.raises(ProviderError, match="stopped"):
        await connects(run, connection)
    return run.lines[-1]


def files(folder):
    return {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*") if each.is_file()}


async def test_inline_is_one_script_that_is_blanked_afterwards(run, server):
    connection = server.login | {"script_path": "my script; %RAND%.sh"}
    await run.provision("remote-exec", connection, inline=["x=1", "false", None, "echo $x $TERM >&2"])
    assert run.lines[-1] == "1 xterm"
    assert server.logins == ["root"]
    ((name, content),) = files(server.home).items()
    assert name.removeprefix("my script; ").removesuffix(".sh").isdigit()
    assert content == ""
    assert PASSWORD not in str(run.lines)
    await eventually(lambda: not server.connections)


async def test_scripts_run_in_order_until_one_fails(run, server, tmp_path):
    (tmp_path / "a").write_text("#!/bin/cat\nfrom a\n")
    (tmp_path / "b").write_text("echo from b; exit 4")
    with pytest.raises(ProviderError, match=r"(?s)exit status 4.*from b"):
        await run.provision("remote-exec", server.login, scripts=["a", "b", "a"])
    assert run.lines[2:] == ["#!/bin/cat", "from a", "from b"]
    await run.provision("remote-exec", server.login, script="a")
    assert run.lines[-1] == "from a"


@pytest.fixture(autouse=True)
def scripts_stay_in_the_servers_home(monkeypatch):
    monkeypatch.setattr("asyncengine.builtin.provisioners.connection._SCRIPT_PATH", "~/script_%RAND%")


async def test_a_lost_connection_is_a_failure(run, server):
    run.on_line = lambda line: line == "up" and [each.abort() for each in list(server.connections)]
    with pytest.raises(ProviderError, match="no exit status"):
        await run.provision("remote-exec", server.login, inline=["echo up", "sleep 600"])


@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_ending_early_hangs_up(run, server, how):
    task = asyncio.create_task(run.provision("remote-exec", server.login, inline=["echo $$", "sleep 600"]))
    await eventually(lambda: len(run.lines) == 3)
    run.host.stop.request() if how == "stop" else task.cancel()
    with pytest.raises(ProviderError if how == "stop" else asyncio.CancelledError):
        await task
    await eventually(lambda: not server.connections and not is_running(int(run.lines[2])))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"content": "é\n", "destination": "-a $(b) *"}, {"-a $(b) *": "é\n"}),
        ({"content": "", "destination": "~/to"}, {"to/tf-file-content": ""}),
        ({"source": "app/one", "destination": "to/two"}, {"to/two": "1"}),
        ({"source": "app/one", "destination": "to"}, {"to/one": "1"}),
        ({"source": "app", "destination": "to"}, {"to/app/one": "1", "to/app/sub/link [é]": "1"}),
        ({"source": "app/", "destination": "to"}, {"to/one": "1", "to/sub/link [é]": "1"}),
    ],
)
async def test_uploads(run, server, tmp_path, arguments, expected):
    (tmp_path / "app/sub").mkdir(parents=True)
    (tmp_path / "app/one").write_text("1")
    (tmp_path / "app/sub/link [é]").symlink_to("../one")
    (server.home / "to").mkdir()
    await run.provision("file", server.login, **arguments)
    assert files(server.home) == expected


async def test_a_folders_content_goes_into_a_new_folder(run, server, tmp_path):
    (tmp_path / "app/sub").mkdir(parents=True)
    (tmp_path / "app/sub/two").write_text("2")
    (tmp_path / "app/one").write_text("1")
    await run.provision("file", server.login, source="app/", destination="new")
    assert files(server.home) == {"new/one": "1", "new/sub/two": "2"}


async def test_a_large_binary_file(run, server, tmp_path):
    content = random.Random(0).randbytes(3_000_001)
    (tmp_path / "big").write_bytes(content)
    await run.provision("file", server.login, source="big", destination="big")
    assert (server.home / "big").read_bytes() == content


async def test_upload_faults_are_named(run, server, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/loop").symlink_to(".")
    for source, message in [("absent", "absent: No such file"), ("app", "folder that contains it")]:
        with pytest.raises(ProviderError, match=message):
            await run.provision("file", server.login, source=source, destination="x")
    assert not server.logins
    with pytest.raises(ProviderError, match="absent/x: No such file"):
        await run.provision("file", server.login, content="", destination="absent/x")
    server.path = str(tmp_path)
    with pytest.raises(ProviderError, match="must be installed"):
        await run.provision("file", server.login, content="", destination="x")


async def test_private_key_and_host_key(run, server):
    server.user_keys = [key := new_key()]
    connection = {"user": "ana", "private_key": private(key), "host_key": public(server.key)}
    assert await connects(run, server.connection | connection)
    assert server.logins == ["ana"]


async def test_a_wrong_host_key_gets_no_credentials(run, server):
    assert "host key" in await first_refusal(run, server.login | {"host_key": public(new_key())})
    assert not server.logins


async def test_certificates_of_user_and_host(run, tmp_path):
    authority, user, host = new_key(), new_key(), new_key()
    host_certificate = authority.generate_host_certificate(host, "host", principals=["127.0.0.1"])
    certificate = authority.generate_user_certificate(user, "user", principals=["root"])
    async with ssh_server(tmp_path / "home", host_keys=[(host, host_certificate)]) as server:
        server.authority = authority
        connection = {
            "private_key": private(user),
            "certificate": certificate.export_certificate().decode(),
            "host_key": public(authority),
        }
        assert await connects(run, server.connection | connection)


async def test_the_agent_is_used_in_the_preferred_order_and_forwarded(run, server, agent, tmp_path):
    run.env["SSH_AUTH_SOCK"], server.user_keys = agent
    (tmp_path / "id.pub").write_text(public(server.user_keys[1]))
    for identity in ("second", "id"):
        connection = server.connection | {"agent_identity": identity}
        await run.provision("remote-exec", connection, inline=["ssh-add -l | wc -l"])
        assert run.lines[-1].strip() == "2"
    assert set(server.offered) == {server.user_keys[1].public_data}
    assert "refused" in await first_refusal(run, server.connection | {"agent": False})


async def test_nothing_is_taken_from_this_machines_user(run, server, agent, tmp_path, monkeypatch):
    folder = tmp_path / ".ssh"
    folder.mkdir()
    (folder / "id_ed25519").write_text(private(key := new_key()))
    (folder / "config").write_text(f"ProxyCommand touch {tmp_path}/ran\n")
    (folder / "ca-bundle.crt").write_text("-----BEGIN CERTIFICATE-----\ndamaged")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSH_AUTH_SOCK", agent[0])
    server.user_keys = [key, *agent[1]]
    other = new_key()
    assert await connects(run, server.login)
    assert await connects(run, server.login | {"private_key": private(other)})
    assert set(server.offered) == {other.public_data}
    assert not (tmp_path / "ran").exists()


async def test_bastion(run, server, tmp_path):
    async with ssh_server(tmp_path / "bastion", forwards_to=server.port) as bastion:
        hop = {"host": "127.0.0.1", "port": bastion.port, "user": "jump", "host_key": public(bastion.key)}
        connection = server.login | {f"bastion_{name}": value for name, value in hop.items()}
        assert await connects(run, connection | {"host_key": public(server.key)})
        assert (bastion.logins, bastion.commands) == (["jump"], [])
        assert bastion.forwarded == [("127.0.0.1", server.port)]
        assert "refused" in await first_refusal(
            run, connection | {"password": "x", "bastion_password": PASSWORD}
        )
        await eventually(lambda: not bastion.connections and not server.connections)


async def test_it_retries_until_the_host_is_ready(run, server):
    server.password = "not yet"
    run.on_line = lambda line: "Trying again" in line and setattr(server, "password", PASSWORD)
    assert await connects(run, server.login)
    assert "refused" in run.lines[1]


@pytest.mark.parametrize("listening", [False, True])
async def test_the_timeout_ends_the_wait(run, listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        with pytest.raises(ProviderError, match=r"within the timeout of 0\.3 s"):
            await connects(run, {"host": "127.0.0.1", "port": silent.getsockname()[1], "timeout": "300ms"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "winrm"}, '"winrm" is not supported'),
        ({"target_platform": "windows"}, '"windows" is not supported'),
        ({"proxy_host": "127.0.0.1", "https": True}, "not supported: proxy_host, https"),
        ({"host": ""}, "host is null or empty"),
        ({"port": 70000}, "port must be"),
        ({"agent": True}, "SSH_AUTH_SOCK"),
        ({"private_key": "s3cret"}, "private_key cannot be read"),
        ({"private_key": "s3cret é"}, "private_key cannot be read"),
        ({"certificate": "s3cret"}, "needs a private_key"),
        ({"private_key": private(new_key()), "certificate": "s3cret"}, "certificate cannot be read"),
        ({"bastion_host": "127.0.0.1", "bastion_host_key": "s3cret"}, "bastion_host_key cannot be read"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_bad_connections_are_refused_by_name(run, server, settings, message):
    with pytest.raises(ProviderError, match=message) as caught:
        await connects(run, server.login | settings)
    assert "s3cret" not in str(caught.value)
    assert not server.logins


async def test_a_missing_connection_or_extra_is_explained(run, server, monkeypatch):
    with pytest.raises(ProviderError, match="Missing connection"):
        await connects(run, None)
    monkeypatch.setitem(sys.modules, "asyncssh", None)
    with pytest.raises(ProviderError, match=r"asyncengine\[ssh\]"):
        await connects(run, server.login)


def test_validation_needs_no_known_values():
    file = PROVISIONERS["file"]
    config = block_value(file.schema, {"source": UNKNOWN, "content": "", "destination": UNKNOWN})
    file.validate(config, block_value(CONNECTION_SCHEMA, {"host": UNKNOWN, "type": UNKNOWN}))
    with pytest.raises(ProviderError, match="winrm"):
        file.validate(config, block_value(CONNECTION_SCHEMA, {"host": UNKNOWN, "type": "winrm"}))
    for arguments in ({}, {"source": "a", "content": ""}):
        with pytest.raises(ProviderError, match="exactly one of: source, content"):
            file.validate(block_value(file.schema, arguments), None)


@pytest.mark.parametrize(("text", "seconds"), [(None, 300), ("1h1.5m2s", 3692), ("5ms", 0.005), ("10", None)])
def test_timeouts(text, seconds):
    assert (
        read_connection(block_value(CONNECTION_SCHEMA, {"host": "::1", "timeout": text})).timeout == seconds
    )


async def test_opentofu_uploads_the_same_files(run, server, tmp_path, tofu):
    (tmp_path / "app/sub/empty").mkdir(parents=True)
    (tmp_path / "app/sub/tool").write_text("#!/bin/sh")
    (tmp_path / "app/sub/tool").chmod(0o755)
    (tmp_path / "app/.hidden").write_text("h")
    (tmp_path / "app/link").symlink_to("sub")
    steps = [
        ("app", "to"),
        ("app/", "to"),
        ("app", "new"),
        ("app/sub/tool", "to/renamed"),
        ("app/sub/", "to/"),
    ]
    blocks = "".join(f'provisioner "file" {{\nsource = "{a}"\ndestination = "{b}"\n}}\n' for a, b in steps)
    (tmp_path / "main.tf").write_text(
        f'resource "terraform_data" "a" {{\nconnection {{\nhost = "127.0.0.1"\nport = {server.port}\n'
        f'password = "{PASSWORD}"\nagent = false\ntimeout = "30s"\n}}\n{blocks}}}\n'
    )

    def outcome():
        modes = {str(each.relative_to(server.home)): each.stat().st_mode for each in server.home.rglob("*")}
        return modes, files(server.home)

    (server.home / "to").mkdir()
    await anyio.run_process([tofu, "apply", "-auto-approve"], cwd=tmp_path)
    theirs = outcome()
    shutil.rmtree(server.home)
    (server.home / "to").mkdir(parents=True)
    for source, destination in steps:
        await run.provision("file", server.login, source=source, destination=destination)
    assert outcome() == theirs


async def test_no_provisioner_blocks_the_loop(run, server, tmp_path):
    (tmp_path / "script").write_text("echo hello")
    server.user_keys = [key := new_key()]
    connection = server.connection | {"private_key": private(key)}

    async def use_all():
        await run.provision("local-exec", command="sleep 0.5 &")
        await run.provision("file", connection, source="script", destination="copy")
        await run.provision("remote-exec", connection, script="script")

    await use_all()  # imports read files
    with blockbuster_ctx("asyncengine.builtin.provisioners"):
        await use_all()
    assert run.lines[-1] == "hello"


async def test_the_command_line_shows_the_output_and_nothing_of_the_libraries(server, tmp_path):
    settings = "\n".join(f'{name} = "{value}"' for name, value in server.login.items())
    (tmp_path / "main.tf").write_text(f"""
        resource "terraform_data" "a" {{
          connection {{
            {settings}
          }}
          provisioner "remote-exec" {{ inline = ["echo $((40 + 2))"] }}
        }}""")
    command = [sys.executable, "-m", "asyncengine", "apply", "-auto-approve"]
    done = await anyio.run_process(command, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"terraform_data.a (remote-exec): 42\n" in done.stdout
