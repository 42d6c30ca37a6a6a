"""Keeps each turn of the event loop short, however many runs there are and however large."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Final, ParamSpec, TypeVar

from anyio import to_thread

P = ParamSpec("P")
T = TypeVar("T")

# Work is counted rather than timed, so that walks repeat. One unit is the start of one coroutine.
UNITS_PER_TURN: Final = 200
SLOT_UNITS: Final = 8
RUN_UNITS: Final = 25
# Up to this many objects, going to a thread and back costs the loop more than the work does.
_MOST_INLINE: Final = 200


class LoopShare:
    """The work that an engine's runs may begin in one turn of the loop. The rest queues, in order.

    The loop runs all that is ready before it looks at sockets and timers again. Left alone, two hundred
    runs with ten slots each make that a turn of half a second, in which the host serves nobody.
    """

    def __init__(self) -> None:
        self._left = UNITS_PER_TURN
        self._waiters: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._refilling_on: asyncio.AbstractEventLoop | None = None

    async def take(self, units: int) -> None:
        loop = asyncio.get_running_loop()
        if self._refilling_on is not loop:
            self._refilling_on, self._left = loop, UNITS_PER_TURN
            loop.call_soon(self._refill, loop)
        if self._left > 0:
            self._left -= units
            return
        admitted = loop.create_future()
        self._waiters.append((units, admitted))
        await admitted

    def _refill(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._waiters:
            self._refilling_on = None
            return
        self._left = UNITS_PER_TURN
        while self._waiters and self._left > 0:
            units, admitted = self._waiters.popleft()
            if not admitted.done():
                self._left -= units
                admitted.set_result(None)
        loop.call_soon(self._refill, loop)


async def off_loop(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Does work whose time grows with `size`, a count of objects: in a thread, unless it is small."""
    if size <= _MOST_INLINE:
        return work(*args, **kwargs)
    return await to_thread.run_sync(lambda: work(*args, **kwargs))
