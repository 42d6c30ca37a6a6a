"""Awaits the host program's code, so that however it fails, it fails with an `Exception`."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from asyncengine.graph.cancellation import is_being_cancelled

T = TypeVar("T")


class Escaped(Exception):
    """Stands for its `__cause__`, which would have slipped past every `except Exception`."""


async def contained(work: Awaitable[T]) -> T:
    """Code that awaits a cancelled future raises `CancelledError`, though nobody has cancelled the run.

    That would end its task in silence, as if it had succeeded. A `sys.exit()` would end every tenant's run.
    """
    try:
        return await work
    except SystemExit as error:
        raise Escaped(f"it called sys.exit({error.code!r})") from error
    except asyncio.CancelledError as error:
        if is_being_cancelled():
            raise
        raise Escaped("something that it awaited was cancelled") from error
