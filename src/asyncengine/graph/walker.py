"""Runs a graph: one coroutine a vertex, each awaiting its dependencies' events."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from typing import Generic, Protocol, TypeVar

import anyio
import anyio.lowlevel

from asyncengine.graph.dag import Graph
from asyncengine.graph.sharing import UNITS_PER_TURN, Stage, off_loop
from asyncengine.graph.slots import Slots
from asyncengine.graph.stop import StopContext, Stopped


class WalkContext(Protocol):
    stop: StopContext
    slots: Slots

    def fail(self, vertex: object, error: Exception) -> None: ...


C = TypeVar("C", bound=WalkContext)
T = TypeVar("T")


class Vertex(ABC, Generic[C]):
    __slots__ = ("priority",)

    # The cost of the longest path from here to the end. The walker sets it.
    priority: float

    def cost(self, context: C) -> float:
        """How long the vertex is expected to hold a slot."""
        return 0

    @abstractmethod
    async def execute(self, context: C) -> None: ...


class Join(Vertex[C]):
    """Does nothing. N vertices wait for M others through one, with N + M edges."""

    __slots__ = ()

    async def execute(self, context: C) -> None:
        return


async def walk(graph: Graph[Vertex[C]], context: C) -> set[Vertex[C]]:
    """Gives the vertices that succeeded. A failure skips its dependants and nothing else."""
    order = await off_loop(len(graph), _prioritized, graph, context)
    finished: dict[Vertex[C], anyio.Event] = {}
    succeeded: set[Vertex[C]] = set()

    async def visit(vertex: Vertex[C]) -> None:
        try:
            for dependency in graph.dependencies(vertex):
                if not finished[dependency].is_set():
                    await finished[dependency].wait()
                if dependency not in succeeded:
                    return
            context.stop.check()
            await vertex.execute(context)
            succeeded.add(vertex)
        except Stopped:
            pass
        except Exception as error:  # Left to the task group, it would cancel the calls in flight.
            context.fail(vertex, error)
        finally:
            finished[vertex].set()
            context.slots.stir()

    async with context.stop.until_abort(), anyio.create_task_group() as visitors:
        for first in range(0, len(order), UNITS_PER_TURN):
            batch = order[first : first + UNITS_PER_TURN]
            await context.slots.share.take(len(batch), Stage.UNDER_WAY if first else Stage.STARTING_A_WALK)
            for vertex in batch:
                finished[vertex] = anyio.Event()
                visitors.start_soon(visit, vertex, name="vertex")
            context.slots.stir()
            await anyio.lowlevel.checkpoint()
    return succeeded


def _prioritized(graph: Graph[Vertex[C]], context: C) -> list[Vertex[C]]:
    """Gives the vertices, each after its dependencies."""
    order = graph.order()
    for vertex in order:
        vertex.priority = 0
    for vertex in reversed(order):
        vertex.priority = remaining = vertex.priority + vertex.cost(context)
        for dependency in graph.dependencies(vertex):
            if dependency.priority < remaining:
                dependency.priority = remaining
    return order


async def fan_out(work: Callable[[T], Awaitable[None]], items: Collection[T], width: int) -> list[Exception]:
    """Works on the items, `width` at a time, and gives the failures. Raises `Stopped` if cut short."""
    remaining = iter(items)
    failures: list[Exception] = []
    stopped = False

    async def worker() -> None:
        nonlocal stopped
        for item in remaining:
            try:
                await work(item)
            except Stopped:
                stopped = True
                return
            except Exception as error:
                failures.append(error)

    if len(items) <= 1 or width == 1:
        await worker()
    else:
        async with anyio.create_task_group() as workers:
            for _ in range(min(width, len(items))):
                workers.start_soon(worker, name="instances")
    if stopped and not failures:
        raise Stopped
    return failures
