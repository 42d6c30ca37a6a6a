"""An SSH server on loopback that runs commands, the real `scp` among them, in a folder of its own."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import asyncssh

PASSWORD = "correct horse"


def new_key(comment=None):
    return asyncssh.generate_private_key("ssh-ed25519", comment=comment)


def public(key):
    return key.export_public_key().decode()


def private(key):
    return key.export_private_key().decode()


@asynccontextmanager
async def ssh_server(home, *, host_keys=None, forwards_to=None):
    """Yields its settings, which a test may change, and its records."""
    home.mkdir()
    key = new_key()
    state = SimpleNamespace(
        home=home, key=key, password=PASSWORD, user_keys=[], authority=None, path=os.environ["PATH"],
        offered=[], logins=[], commands=[], forwarded=[], connections=set(),
    )  # fmt: skip

    class Server(asyncssh.SSHServer):
        def connection_made(self, connection):
            self.connection = connection
            state.connections.add(connection)

        def connection_lost(self, error):
            state.connections.discard(self.connection)

        def auth_completed(self):
            state.logins.append(self.connection.get_extra_info("username"))

        def password_auth_supported(self):
            return True

        def public_key_auth_supported(self):
            return True

        def validate_password(self, user, password):
            return password == state.password

        def validate_public_key(self, user, offered):
            state.offered.append(offered.public_data)
            return offered.public_data in [each.public_data for each in state.user_keys]

        def validate_ca_key(self, user, offered):
            return state.authority is not None and offered.public_data == state.authority.public_data

        def connection_requested(self, host, port, origin_host, origin_port):
            state.forwarded.append((host, port))
            return (host, port) == ("127.0.0.1", forwards_to)

    async def run_command(process):
        state.commands.append(process.command)
        env = {"PATH": state.path, "SSH_AUTH_SOCK": process.channel.get_agent_path() or ""}
        env["TERM"] = process.term_type or ""
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_shell(
            process.command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=home, env=env, start_new_session=True
        )
        helpers = [asyncio.create_task(each) for each in (_feed(process, child), _hang_up(process, child))]
        await asyncio.gather(_copy(child.stdout, process.stdout), _copy(child.stderr, process.stderr))
        status = await child.wait()
        for each in helpers:
            each.cancel()
        process.exit(status)

    running = set()

    async def handle(process):
        running.add(asyncio.current_task())
        await run_command(process)

    async with asyncssh.listen(
        "127.0.0.1", 0, server_factory=Server, server_host_keys=host_keys or [key], process_factory=handle,
        encoding=None, line_editor=False, gss_host=None, config=None,
    ) as listener:  # fmt: skip
        state.port = listener.get_port()
        state.connection = {"host": "127.0.0.1", "port": state.port, "timeout": "30s"}
        yield state
        for connection in list(state.connections):
            connection.abort()
        await asyncio.gather(*running)


async def _copy(source, target):
    with suppress(OSError, asyncssh.Error):
        while data := await source.read(65536):
            target.write(data)


async def _feed(process, child):
    await _copy(process.stdin, child.stdin)
    child.stdin.close()


async def _hang_up(process, child):
    """What a terminal does when its connection goes."""
    await process.channel.wait_closed()
    if process.term_type:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGHUP)
