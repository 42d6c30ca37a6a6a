"""Workspaces on a mock provider, and async tests in virtual time."""

import asyncio
import functools

from asyncengine import Configuration, Engine
from asyncengine.backends import MemoryBackend
from asyncengine.testing import run_in_virtual_time


def virtual(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        run_in_virtual_time(test(*arguments, **fixtures))

    return run


def now():
    return asyncio.get_running_loop().time()


class Site:
    """One state, to which any configuration can be applied."""

    def __init__(self, mock, source="acme/cloud", **engine_options):
        self.mock, self.source, self.backend = mock, source, MemoryBackend()
        self.engine_options = engine_options

    def __call__(self, files, **options):
        files = {"main.tf": files} if isinstance(files, str) else files
        engine = Engine(providers={self.source: self.mock}, **self.engine_options)
        return engine.workspace(Configuration.from_strings(files), backend=self.backend, env={}, **options)

    async def converge(self, files):
        """Applies, checks that nothing is left to do, and gives the result."""
        result = await self(files).apply()
        plan = await self(files).plan()
        assert not plan.has_changes, plan.render()
        assert not plan.drift
        return result
