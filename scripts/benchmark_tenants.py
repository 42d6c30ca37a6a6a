#!/usr/bin/env python3
"""Applies many tenants at once in one event loop, cancels a random quarter, and checks what must hold.

Each round changes every resource, and every third destroys them. The exit status is 1 if a check fails.
"""

import argparse
import asyncio
import gc
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from asyncengine import Configuration, Engine, Workspace
from asyncengine.backends import Backend, LocalBackend, MemoryBackend
from asyncengine.sdk import Context, Gone, Provider, Resource, attribute, computed

CALL_SECONDS = 0.05
PROBE_SECONDS = 0.005
MAX_LAG_SECONDS = 0.1
MAX_MEMORY_MB = 500
# Level: the last third of the rounds holds at most this much more than the middle third.
MAX_GROWTH = 0.05
LAYERS = 5


@dataclass
class Cloud:
    """Each account's objects, as the provider has them: by id, the name and the version."""

    accounts: dict[str, dict[str, tuple[str, int]]] = field(default_factory=lambda: defaultdict(dict))
    leaks: set[str] = field(default_factory=set)
    changes: Counter[str] = field(default_factory=Counter)
    # Each victim is cancelled in the middle of the change with this number.
    victims: dict[str, tuple[int, asyncio.Task[object]]] = field(default_factory=dict)

    async def call(self, context: Context, tenant: str, *, mutates: bool) -> dict[str, tuple[str, int]]:
        """Gives the objects of the account that the environment names."""
        secrets = {name: text for name, text in context.env.items() if name.startswith("BENCH_")}
        if secrets != credentials(tenant):
            self.leaks.add(tenant)
        self.changes[tenant] += mutates
        if tenant in self.victims and self.victims[tenant][0] == self.changes[tenant]:
            self.victims.pop(tenant)[1].cancel()
        await asyncio.sleep(CALL_SECONDS)
        return self.accounts[context.env["BENCH_ACCOUNT"]]


CLOUD = Cloud()


class Thing(Resource, type="bench_thing"):
    tenant: str = attribute(replaces=True)
    name: str = attribute(replaces=True)
    version: int
    parent: str | None = None
    id: str = computed()

    async def create(self, context: Context) -> None:
        account = await CLOUD.call(context, self.tenant, mutates=True)
        self.id = uuid.uuid4().hex
        account[self.id] = self.name, self.version

    async def read(self, context: Context) -> None:
        account = await CLOUD.call(context, self.tenant, mutates=False)
        if self.id not in account:
            raise Gone
        self.name, self.version = account[self.id]

    async def update(self, context: Context, prior: "Thing") -> None:
        (await CLOUD.call(context, self.tenant, mutates=True))[self.id] = self.name, self.version

    async def delete(self, context: Context) -> None:
        del (await CLOUD.call(context, self.tenant, mutates=True))[self.id]


class Bench(Provider, resources=[Thing]):
    pass


def credentials(tenant: str) -> dict[str, str]:
    return {"BENCH_ACCOUNT": tenant, f"BENCH_KEY_{tenant}": "secret"}


def source(resources: int) -> str:
    blocks = ['variable "tenant" {}', 'variable "release" {}']
    for layer in range(LAYERS):
        parent = f"bench_thing.layer{layer - 1}[count.index].id" if layer else "null"
        blocks.append(f"""
            resource "bench_thing" "layer{layer}" {{
              count   = {resources // LAYERS}
              tenant  = var.tenant
              name    = "${{var.tenant}}-{layer}-${{count.index}}"
              version = var.release
              parent  = {parent}
            }}""")
    return "\n".join(blocks)


@dataclass
class Lag:
    """How late a timer fires: by the clock, and by this process's CPU time, which a busy machine spares."""

    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)

    async def probe(self) -> None:
        while True:
            wall, cpu = time.perf_counter(), time.process_time()
            await asyncio.sleep(PROBE_SECONDS)
            self.wall.append(max(0, time.perf_counter() - wall - PROBE_SECONDS))
            self.cpu.append(time.process_time() - cpu)


def p99(samples: list[float]) -> float:
    return sorted(samples)[len(samples) * 99 // 100]


def resident_mb() -> float:
    gc.collect()
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1024


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


class Benchmark:
    def __init__(self, options: argparse.Namespace, engine: Engine, backend: Backend) -> None:
        self.options, self.engine, self.backend = options, engine, backend
        self.configuration = Configuration.from_strings({"main.tf": source(options.resources)})
        self.tenants = [f"tenant{number}" for number in range(options.tenants)]
        self.random = random.Random(options.seed)
        self.lag = Lag()
        self.memory: list[float] = []
        self.wrong: list[str] = []

    def workspace(self, tenant: str, release: int) -> Workspace:
        return self.engine.workspace(
            self.configuration,
            name=tenant,
            variables={"release": release},
            env={**credentials(tenant), "TF_VAR_tenant": tenant},
            backend=self.backend,
        )

    async def round(self, number: int) -> None:
        destroys = number % 3 == 0

        async def deploy(workspace: Workspace) -> object:
            return await workspace.apply(await workspace.plan(mode="destroy" if destroys else "normal"))

        began, first_sample = time.perf_counter(), len(self.lag.wall)
        probe = asyncio.create_task(self.lag.probe())
        tasks = {each: asyncio.create_task(deploy(self.workspace(each, number))) for each in self.tenants}
        victims = self.random.sample(self.tenants, len(tasks) // 4)
        CLOUD.changes.clear()
        for tenant in victims:
            changes = len(CLOUD.accounts[tenant]) if destroys else self.options.resources
            CLOUD.victims[tenant] = self.random.randint(1, changes), tasks[tenant]
        await asyncio.wait(tasks.values())
        probe.cancel()
        seconds = time.perf_counter() - began
        for tenant, task in tasks.items():
            expected = None if tenant in victims else 0 if destroys else self.options.resources
            if problem := await self.problem(tenant, number, task, expected):
                self.wrong.append(f"round {number}, {tenant}: {problem}")
        del tasks, task
        self.memory.append(await asyncio.to_thread(resident_mb))
        wall, cpu = self.lag.wall[first_sample:], self.lag.cpu[first_sample:]
        print(
            f"{number:5} {seconds:8.1f} {CLOUD.changes.total():8} {p99(wall) * 1000:8.0f} "
            f"{max(wall) * 1000:8.0f} {p99(cpu) * 1000:8.0f} {self.memory[-1]:8.0f}",
            flush=True,
        )

    async def problem(
        self, tenant: str, release: int, task: asyncio.Task[object], expected: int | None
    ) -> str | None:
        """`expected` is the number of objects, or None for a tenant that was cancelled."""
        if not task.cancelled() and task.exception():
            return f"it failed: {task.exception()}"
        if task.cancelled() != (expected is None):
            return "its cancellation was lost" if expected is None else "it was cancelled with another"
        state, real = await self.workspace(tenant, release).state(), CLOUD.accounts[tenant]
        stored = [state.attributes(address) for address in state.addresses]
        if state.in_doubt:
            return f"{len(state.in_doubt)} objects are in doubt"
        if sorted((each["id"], (each["name"], each["version"])) for each in stored) != sorted(real.items()):
            return "its state and its provider differ"
        if expected is not None and [version for _, version in real.values()] != [release] * expected:
            return "its apply did not finish the work"
        return None

    def checks(self) -> dict[str, bool]:
        lag, third = p99(getattr(self.lag, self.options.clock)), len(self.memory) // 3
        growth = max(self.memory[-third:]) / max(self.memory[-2 * third : -third]) - 1
        return {
            f"every state matches its provider: {len(self.wrong)} wrong": not self.wrong,
            f"no tenant sees another's environment: {len(CLOUD.leaks)} did": not CLOUD.leaks,
            f"lag ({self.options.clock}) under 100 ms at p99: {lag * 1000:.0f} ms": lag < MAX_LAG_SECONDS,
            f"memory under {MAX_MEMORY_MB} MB: {peak_mb():.0f} MB at the peak": peak_mb() < MAX_MEMORY_MB,
            f"memory level within {MAX_GROWTH:.0%}: {growth:+.1%}": growth <= MAX_GROWTH,
        }


async def run(options: argparse.Namespace, folder: Path) -> bool:
    backend = MemoryBackend() if options.backend == "memory" else LocalBackend(workspace_dir=folder)
    async with Engine(providers={"example/bench": Bench}) as engine:
        benchmark = Benchmark(options, engine, backend)
        print("round  seconds  changes   lag ms  longest   CPU ms       MB")
        for number in range(1, options.rounds + 1):
            await benchmark.round(number)
    for problem in benchmark.wrong[:10]:
        print(problem)
    checks = benchmark.checks()
    for check, passed in checks.items():
        print("ok  " if passed else "MISS", check)
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=200)
    parser.add_argument("--resources", type=int, default=50, help=f"a multiple of {LAYERS}")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backend", choices=["local", "memory"], default="local")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="what lag is judged by")
    parser.add_argument("--uvloop", action="store_true")
    options = parser.parse_args()
    if options.tenants < 1 or options.rounds < 3 or options.resources < 1 or options.resources % LAYERS:
        parser.error(f"it takes a tenant, three rounds, and resources in multiples of {LAYERS}")
    os.environ["BENCH_HOST_KEY"] = "the host's own, which no tenant may see"
    loop_factory = None
    if options.uvloop:
        import uvloop

        loop_factory = uvloop.new_event_loop
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner(loop_factory=loop_factory) as runner:
        return 0 if runner.run(run(options, Path(folder))) else 1


if __name__ == "__main__":
    sys.exit(main())
