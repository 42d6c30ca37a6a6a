"""Runs the programs that `init` needs. They stay in our session, so they can ask for a password."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream
from anyio.to_thread import run_sync


async def run_program(
    command: Sequence[str], directory: Path, env: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    """A cancellation also ends what the program has started, such as git's transport or ssh."""
    stdout, stderr = bytearray(), bytearray()

    async def collect(stream: ByteReceiveStream | None, into: bytearray) -> None:
        assert stream is not None
        async for chunk in stream:
            into.extend(chunk)

    async with await anyio.open_process(command, stdin=subprocess.DEVNULL, cwd=directory, env=env) as process:
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(collect, process.stdout, stdout)
                group.start_soon(collect, process.stderr, stderr)
            status = await process.wait()
        finally:
            if process.returncode is None:
                with anyio.move_on_after(5, shield=True):
                    await run_sync(_kill_family, process.pid)
                    await process.wait()
    return subprocess.CompletedProcess(command, status, bytes(stdout), bytes(stderr))


def _kill_family(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)  # so that it starts no more
        try:
            for child in _children(pid):
                _kill_family(child)
        finally:
            os.kill(pid, signal.SIGKILL)


def _children(pid: int) -> list[int]:
    """None are found on a system without /proc."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if (entry / "stat").read_bytes().rpartition(b")")[2].split()[1] == b"%d" % pid:
                found.append(int(entry.name))
    return found
