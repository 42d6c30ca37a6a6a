"""Files that a command writes once its work is done."""

import os
from pathlib import Path

from anyio import to_thread

from asyncengine.errors import ConfigurationError


async def check_writable(*paths: Path) -> None:
    """Asked before the work, which may take hours. It changes nothing."""
    for path in paths:
        if problem := await to_thread.run_sync(_obstacle, path):
            raise _unwritable(path, problem)


async def write_text(path: Path, text: str) -> None:
    try:
        await to_thread.run_sync(path.write_text, text, "utf-8")
    except OSError as error:
        raise _unwritable(path, str(error.strerror)) from None


def _obstacle(path: Path) -> str | None:
    if os.path.isdir(path):
        return "it is a folder"
    if not os.path.isdir(path.parent):
        return "its folder does not exist"
    return None if os.access(path if os.path.exists(path) else path.parent, os.W_OK) else "permission denied"


def _unwritable(path: Path, problem: str) -> ConfigurationError:
    return ConfigurationError.of("Cannot write a file", f"{path}: {problem}.")
