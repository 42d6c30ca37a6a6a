"""Keeps each turn of the event loop short, however many runs there are and however large."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Final, ParamSpec, TypeVar

from anyio import to_thread

P = ParamSpec("P")
T = TypeVar("T")
_Waiter = tuple[int, asyncio.Future[None]]

# Work is counted rather than timed, so that walks repeat. One unit is the start of one coroutine.
UNITS_PER_TURN: Final = 100
SLOT_UNITS: Final = 10
RUN_UNITS: Final = 25
# However busy the loop is, a new walk is let in this often.
_LONGEST_WAIT_IN_TURNS: Final = 32
# Up to this many objects, going to a thread and back costs the loop more than the work does.
_MOST_INLINE: Final = 200


class LoopShare:
    """The work that an engine's runs may begin in one turn of the loop. The rest queues, in order.

    The loop runs all that is ready before it looks at sockets and timers again. Left alone, two hundred
    runs with ten slots each make that a turn of half a second, in which the host serves nobody.

    Walks under way go first. One more could not make a busy loop finish sooner, and its parked coroutines
    would lengthen every pause of the garbage collector.
    """

    def __init__(self) -> None:
        self._left = UNITS_PER_TURN
        self._under_way: deque[_Waiter] = deque()
        self._new_walks: deque[_Waiter] = deque()
        self._turns = 0
        self._refilling_on: asyncio.AbstractEventLoop | None = None

    async def take(self, units: int, *, new_walk: bool = False) -> None:
        loop = asyncio.get_running_loop()
        if self._refilling_on is not loop:
            self._refilling_on, self._left = loop, UNITS_PER_TURN
            loop.call_soon(self._refill, loop)
        if self._left > 0 and not (new_walk and self._new_walks):
            self._left -= units
            return
        admitted = loop.create_future()
        (self._new_walks if new_walk else self._under_way).append((units, admitted))
        await admitted

    def _refill(self, loop: asyncio.AbstractEventLoop) -> None:
        if not (self._under_way or self._new_walks):
            self._refilling_on = None
            return
        self._turns += 1
        has_room = self._left > 0
        self._left = UNITS_PER_TURN
        if self._new_walks and (has_room or self._turns % _LONGEST_WAIT_IN_TURNS == 0):
            self._admit(self._new_walks)
        while self._under_way and self._left > 0:
            self._admit(self._under_way)
        loop.call_soon(self._refill, loop)

    def _admit(self, queue: deque[_Waiter]) -> None:
        units, admitted = queue.popleft()
        if not admitted.done():
            self._left -= units
            admitted.set_result(None)


async def off_loop(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Does work whose time grows with `size`, a count of objects: in a thread, unless it is small."""
    if size <= _MOST_INLINE:
        return work(*args, **kwargs)
    return await to_thread.run_sync(lambda: work(*args, **kwargs))
