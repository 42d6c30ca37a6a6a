"""A local command in its own process group, which does not outlive this process.

A thread starts and reaps it. The loop's own subprocess support would fork under uvloop, which gRPC's
threads do not survive, and takes a command for finished only once its pipes have closed.
"""

import asyncio
import math
import os
import signal
import subprocess
import threading
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Final

import anyio
from anyio.lowlevel import checkpoint

from asyncengine.guard import Guard, detached_shell

_MARK: Final = "ASYNCENGINE_COMMAND_ID"
# Keeps reading for what a command left in the background, which would get SIGPIPE at its next write.
_DRAIN: Final = "exec 3<&0; command -p cat <&3 &"
# How long output may trail the exit, as it does through `exec > >(tee log)`.
_LINGER_SECONDS: Final = 0.25
# No less than a pipe can hold, so that one read empties it.
_CHUNK: Final = 1024 * 1024


class Child:
    """Starts at once. The caller must `close` it."""

    def __init__(self, arguments: Sequence[str], directory: Path, env: Mapping[str, str]) -> None:
        self._pipe, writer = os.pipe()
        os.set_blocking(self._pipe, False)
        self._lock = threading.Lock()
        self._group: int | None = None
        self._signal: int | None = None
        self._reading = anyio.CancelScope()
        self._read_until = math.inf
        self._read_all = self._pipe_ended = False
        self._outcome: Future[int | Exception] = Future()
        self._exited = asyncio.wrap_future(self._outcome)
        self._exited.add_done_callback(self._start_lingering)
        threading.Thread(target=self._run, args=(arguments, directory, env, writer), daemon=True).start()

    @property
    def has_exited(self) -> bool:
        return self._outcome.done()

    async def read(self) -> bytes:
        """Its stdout and stderr. Empty once it has exited, even if a daemon still holds them open."""
        while not self._read_all:
            await checkpoint()
            with anyio.CancelScope(deadline=self._read_until) as self._reading:
                await anyio.wait_readable(self._pipe)
            self._read_all = anyio.current_time() >= self._read_until
            with suppress(BlockingIOError):
                if data := os.read(self._pipe, _CHUNK):
                    return data
                self._read_all = self._pipe_ended = True
        return b""

    async def outcome(self) -> int | Exception:
        """The exit status, negative for a signal; or what kept it from starting."""
        return await asyncio.shield(self._exited)

    def signal_group(self, number: int) -> None:
        with self._lock:
            self._signal = number
            if self._group is not None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._group, number)

    async def close(self) -> None:
        """Kills the group, unless the command ended of its own accord."""
        if self._signal is not None or not self.has_exited:
            self.signal_group(signal.SIGKILL)
        try:
            with anyio.CancelScope(shield=True):
                await self.outcome()
                if self._signal is None and not self._pipe_ended:
                    await anyio.to_thread.run_sync(self._leave_a_reader)
        finally:
            os.close(self._pipe)

    def _start_lingering(self, exited: "asyncio.Future[int | Exception]") -> None:
        self._read_until = self._reading.deadline = exited.get_loop().time() + _LINGER_SECONDS

    def _run(self, arguments: Sequence[str], directory: Path, env: Mapping[str, str], writer: int) -> None:
        outcome: int | Exception
        mark = uuid.uuid4().hex
        try:
            with open(writer, "wb", buffering=0) as output, Guard(f"{_MARK}={mark}") as guard:
                command = subprocess.Popen(
                    arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=directory,
                    env={**env, _MARK: mark},
                    start_new_session=True,  # so that Ctrl-C reaches only us
                )
                guard.watch(command.pid)
                self._adopt(command.pid)
                output.close()
                outcome = command.wait()
                if self._signal is not None:
                    self.signal_group(signal.SIGKILL)  # what is left of a command that was told to stop
        except Exception as error:
            outcome = error
        self._outcome.set_result(outcome)

    def _adopt(self, group: int) -> None:
        with self._lock:
            self._group = group
        if self._signal is not None:
            self.signal_group(self._signal)

    def _leave_a_reader(self) -> None:
        os.set_blocking(self._pipe, True)
        with suppress(OSError):
            detached_shell(_DRAIN, stdin=self._pipe).wait()
