"""Runs several installations at once."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import anyio

from asyncengine.diagnostics import SourceRange
from asyncengine.errors import InstallError
from asyncengine.install.disk import file_errors

CONCURRENT_INSTALLS = 8

Item = TypeVar("Item")


async def for_each(items: Iterable[Item], work: Callable[[Item], Awaitable[None]]) -> None:
    """One failure doesn't stop the rest. All are reported together, in the order of the items."""
    slots = anyio.Semaphore(CONCURRENT_INSTALLS)
    failures: dict[int, InstallError] = {}
    unexpected: list[Exception] = []

    async def run(index: int, item: Item) -> None:
        try:
            async with slots:
                await work(item)
        except InstallError as error:
            failures[index] = error
        except Exception as error:  # from the progress callback, say, whose owner expects no group
            unexpected.append(error)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for index, item in enumerate(items):
            group.start_soon(run, index, item)
    if unexpected:
        raise unexpected[0]
    if failures:
        raise InstallError(each for index in sorted(failures) for each in failures[index].diagnostics)


@contextmanager
def concerning(subject: str, range: SourceRange | None) -> Iterator[None]:
    """Tells which provider or module a failure is about, and where the configuration asks for it."""
    try:
        with file_errors():
            yield
    except InstallError as error:
        raise InstallError(
            replace(each, detail=f"{subject}: {each.detail}", range=each.range or range)
            for each in error.diagnostics
        ) from error
