"""A backend whose process seems to die at a chosen storage operation."""

import random

from asyncengine.backends.store import Backend
from asyncengine.errors import StateError


class CrashingBackend(Backend):
    """Wraps any backend. Open the wrapped one afterwards to see what the next run would find.

    Write number `at` (from 0) is lost, is done without an answer, or (an append) is torn, as `seed` picks.
    `crash()` does the same between writes. Nothing is written afterwards, but the lock is released.
    With `recovers`, only that one write fails.
    """

    def __init__(self, inner, *, at=None, seed=0, recovers=False, save_interval=None):
        self.inner, self.at, self.recovers, self.save_interval = inner, at, recovers, save_interval
        self.random = random.Random(seed)
        self.writes = []  # the name of each one so far
        self.crashed = False

    def crash(self):
        self.crashed = True

    def _store(self, workspace, directory):
        store = self.inner._store(workspace, directory)
        store.save_interval, store.save_pause_factor = self.save_interval, 0
        for name in ("append", "write_state", "remove_journal"):
            setattr(store, name, self._guarded(name, getattr(store, name)))
        return store

    async def _workspaces(self, directory):
        return await self.inner._workspaces(directory)

    def _guarded(self, name, write):
        async def guarded(*arguments):
            if not self.crashed:
                self.writes.append(name)
                if len(self.writes) - 1 != self.at:
                    return await write(*arguments)
                self.crashed = not self.recovers
                outcome = self.random.choice(["lost", "done", "torn"])
                if outcome == "done":
                    await write(*arguments)
                elif outcome == "torn" and name == "append":
                    journal, data = arguments
                    await write(journal, data[: self.random.randrange(len(data))])
            raise StateError.of("State storage failed", "The test has cut the power.")

        return guarded
