"""Commands and uploads on an open SSH connection.

Uploads speak to the host's `scp`, as OpenTofu's do. asyncssh's own scp client cannot send from memory,
reads files on the event loop, and expands patterns in names.
"""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import anyio
import asyncssh

from asyncengine.builtin.provisioners.transcript import Transcript
from asyncengine.builtin.provisioners.uploads import Upload, reading
from asyncengine.errors import ProviderError

_CHUNK: Final = 256 * 1024
_UPLOAD_FAILED: Final = "The upload to the remote host failed"
_Process = asyncssh.SSHClientProcess[bytes]


class Session:
    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection

    async def run(self, command: str, transcript: Transcript) -> str | None:
        """How the command failed, or None if it succeeded."""
        process = await self._start_on_terminal(command)
        with suppress(asyncssh.Error, OSError):
            while data := await process.stdout.read(_CHUNK):
                await transcript.add(data)
        await transcript.finish()
        await process.wait_closed()
        if process.exit_signal:
            return f"was ended by signal {process.exit_signal[0]}"
        if process.exit_status is None:
            return "gave no exit status before the connection closed"
        return f"failed with exit status {process.exit_status}" if process.exit_status else None

    async def upload(self, uploads: Sequence[Upload], destination: str, *, make_folder: bool = False) -> None:
        target = shlex.quote(destination)
        # Given several files and no folder, scp would write each over the last.
        command = f"mkdir -p {target} && scp -rt {target}" if make_folder else f"scp -rt {target}"
        try:
            process: _Process = await self._connection.create_process(command, encoding=None)
            await _confirm(process)
            for each in uploads:
                await _send(process, each)
            process.stdin.write_eof()
            await process.wait()
        except (asyncssh.Error, OSError) as error:
            raise ProviderError.of(_UPLOAD_FAILED, f"{error}.") from None

    async def _start_on_terminal(self, command: str) -> _Process:
        """`sudo` may demand a terminal, and one hangs the command up when the connection closes."""
        try:
            return await self._connection.create_process(
                command,
                encoding=None,
                stderr=asyncssh.STDOUT,
                term_type="xterm",
                term_size=(80, 40),
                term_modes={asyncssh.PTY_ECHO: 0},
            )
        except (asyncssh.Error, OSError) as error:
            raise ProviderError.of("The remote host did not start the script", f"{error}.") from None


async def _send(process: _Process, upload: Upload) -> None:
    if isinstance(upload.content, list):
        await _announce(process, b"D", upload, 0)
        for each in upload.content:
            await _send(process, each)
        process.stdin.write(b"E\n")
    elif isinstance(upload.content, bytes):
        await _announce(process, b"C", upload, len(upload.content))
        process.stdin.write(upload.content + b"\0")
    else:
        await _send_file(process, upload, upload.content)
    await _confirm(process)


async def _send_file(process: _Process, upload: Upload, path: Path) -> None:
    with reading(path):
        file = await anyio.open_file(path, "rb")
    with file.wrapped:
        remaining = await file.seek(0, os.SEEK_END)
        await file.seek(0)
        await _announce(process, b"C", upload, remaining)
        while remaining:
            with reading(path):
                data = await file.read(min(remaining, _CHUNK))
            if not data:
                raise ProviderError.of(_UPLOAD_FAILED, f"{path} became shorter while it was being sent.")
            remaining -= len(data)
            process.stdin.write(data)
            await process.stdin.drain()
    process.stdin.write(b"\0")


async def _announce(process: _Process, kind: bytes, upload: Upload, size: int) -> None:
    process.stdin.write(b"%s%04o %d %s\n" % (kind, upload.mode, size, os.fsencode(upload.name)))
    await _confirm(process)


async def _confirm(process: _Process) -> None:
    """scp answers each step with a zero byte, or with 1 or 2 and a line that says what is wrong."""
    code = await process.stdout.read(1)
    if code == b"\0":
        return
    if code in (b"\1", b"\2"):
        detail = (await process.stdout.readline()).decode(errors="replace")
    elif code:
        detail = "The host's answer is not scp's. Its shell may print something when it starts."
    else:
        printed = (await process.stderr.read(1024)).decode(errors="replace")
        detail = f"The host's scp, which must be installed, did not run to its end. {printed}"
    raise ProviderError.of(_UPLOAD_FAILED, detail.strip())
