"""The signal that a run should end early."""

import anyio


class Stopped(Exception):
    """Raised in place of starting new work after a stop was requested."""


class StopContext:
    """A stop starts nothing new and lets calls in flight return. An abort cancels those calls."""

    def __init__(self) -> None:
        self._stop = anyio.Event()
        self._abort = anyio.Event()
        self.requested = False
        self.aborted = False

    def request(self) -> None:
        self.requested = True
        self._stop.set()

    def abort(self) -> None:
        self.request()
        self.aborted = True
        self._abort.set()

    def check(self) -> None:
        if self.requested:
            raise Stopped

    async def wait(self) -> None:
        """Returns once a stop is requested."""
        await self._stop.wait()

    async def wait_for_abort(self) -> None:
        await self._abort.wait()

    async def sleep(self, seconds: float) -> None:
        """Sleeps, but no longer than until a stop is requested."""
        with anyio.move_on_after(seconds):
            await self._stop.wait()
