"""An event loop whose clock jumps to the next timer whenever there is nothing else to do.

Threads are the one thing that could order a run differently each time. So they run one at a time, and
what they send to the loop is held back until the loop is idle, however early it came.
"""

import asyncio
import math
import selectors
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from asyncengine.errors import AsyncEngineError

T = TypeVar("T")
Ready = list[tuple[selectors.SelectorKey, int]]

# A task that polls with sleep(0) keeps the loop from ever being idle, and must not starve a thread's result.
_MOST_BUSY_TURNS = 10_000
_THREAD_POLL_SECONDS = 0.001
# Real time in which a thread that the loop did not start may still wake it, before a deadlock is declared.
_LAST_CHANCE_SECONDS = 0.1
_MOST_PLACES_SHOWN = 10


class DeadlockError(AsyncEngineError):
    """Under virtual time every task waits, and no timer or thread is left to wake one."""


def run_in_virtual_time(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, on a clock that starts at 0. A deadlock cancels the coroutine, and is raised."""
    loop = _VirtualLoop()
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        try:
            result = runner.run(loop.supervise(coroutine))
        except (asyncio.CancelledError, Exception):
            if loop.deadlock:
                raise loop.deadlock from None
            raise
    if loop.deadlock:
        raise loop.deadlock
    return result


class _Selector(selectors.DefaultSelector):
    """Hands the loop's waiting to `wait`."""

    def __init__(self, wait: Callable[[float | None], Ready]) -> None:
        super().__init__()
        self._wait = wait

    def select(self, timeout: float | None = None) -> Ready:
        return self._wait(timeout)

    def really_select(self, timeout: float | None) -> Ready:
        return super().select(timeout)


class _VirtualLoop(asyncio.SelectorEventLoop):
    _scheduled: list[asyncio.TimerHandle]  # asyncio's heap of timers
    _write_to_self: Callable[[], None]  # asyncio's wake-up call

    def __init__(self) -> None:
        self.deadlock: DeadlockError | None = None
        self._now = 0.0
        self._busy_turns = 0
        self._home = threading.get_ident()
        self._held: deque[tuple[Callable[..., object], tuple[Any, ...], Context | None]] = deque()
        self._main: asyncio.Task[Any] | None = None
        self._limiter: anyio.CapacityLimiter | None = None
        self._executing: set[asyncio.Future[Any]] = set()
        self._io = _Selector(self._wait)
        super().__init__(self._io)
        self._own_files = len(self._io.get_map())
        self.set_default_executor(ThreadPoolExecutor(1))

    async def supervise(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self._main = asyncio.current_task()
        self._limiter = anyio.to_thread.current_default_thread_limiter()
        self._limiter.total_tokens = 1
        return await coroutine

    def time(self) -> float:
        return self._now

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if when == math.inf:  # how anyio sleeps for ever
            return asyncio.TimerHandle(when, callback, args, self, context)
        return super().call_at(when, callback, *args, context=context)

    def call_soon_threadsafe(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if threading.get_ident() == self._home or self.is_closed():
            return super().call_soon_threadsafe(callback, *args, context=context)
        self._held.append((callback, args, context))
        self._write_to_self()
        return asyncio.Handle(callback, args, self, context)

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., T], *args: Any
    ) -> asyncio.Future[T]:
        future = super().run_in_executor(executor, func, *args)
        self._executing.add(future)
        future.add_done_callback(self._executing.discard)
        return future

    async def shutdown_default_executor(self, *_: object) -> None:
        """Left to `close`, since asyncio would wait here for a thread that this loop cannot see."""

    def _wait(self, timeout: float | None) -> Ready:
        ready = self._io.really_select(0)
        if timeout == 0:
            self._busy_turns += 1
            if self._busy_turns % _MOST_BUSY_TURNS:
                return ready
            return ready + self._await_threads()
        self._busy_turns = 0
        if ready or self._held or self._thread_is_busy():
            return ready or self._await_threads()
        if timeout is None:
            return self._await_outside()
        self._now = self._scheduled[0].when()
        # asyncio runs the timers before now + resolution, and late in a run a nanosecond is rounded away.
        self._clock_resolution = 2 * math.ulp(self._now)
        return []

    def _await_threads(self) -> Ready:
        ready: Ready = []
        if not self._held and self._thread_is_busy():
            ready = self._io.really_select(_THREAD_POLL_SECONDS)
        while self._held:
            callback, args, context = self._held.popleft()
            self.call_soon(callback, *args, context=context)
        return ready

    def _thread_is_busy(self) -> bool:
        if self._executing or (self._limiter and self._limiter.borrowed_tokens):
            return True
        # A call with a limiter of its own shows only in the queue of anyio's worker.
        workers = [each for each in threading.enumerate() if getattr(each, "loop", None) is self]
        queues = [getattr(each, "queue", None) for each in workers if not getattr(each, "stopping", False)]
        return any(getattr(each, "unfinished_tasks", 0) for each in queues) or bool(self._held)

    def _await_outside(self) -> Ready:
        """With no timer left, only a socket, a pipe or a foreign thread can help."""
        has_files = len(self._io.get_map()) > self._own_files
        ready = self._io.really_select(None if has_files else _LAST_CHANCE_SECONDS)
        if not ready:
            if self.deadlock or self._main is None or self._main.done():
                raise self.deadlock or self._describe_deadlock()
            self.deadlock = self._describe_deadlock()
            self._main.cancel()
        return ready

    def _describe_deadlock(self) -> DeadlockError:
        places = sorted({_waiting_place(task) for task in asyncio.all_tasks(self)})
        detail = (
            f"At {self._now:g} s of virtual time every task waits, and no timer is set. "
            f"They wait in: {', '.join(places[:_MOST_PLACES_SHOWN])}."
        )
        return DeadlockError.of("Deadlock", detail)


def _waiting_place(task: asyncio.Task[Any]) -> str:
    """The innermost function of the task that is not asyncio's or anyio's."""
    place = task.get_name()
    step: Any = task.get_coro()
    while frame := getattr(step, "cr_frame", None):
        if not frame.f_globals.get("__name__", "").startswith(("asyncio.", "anyio.", "asyncengine.graph.")):
            place = f"{frame.f_code.co_qualname} (line {frame.f_lineno})"
        step = step.cr_await
    return place
