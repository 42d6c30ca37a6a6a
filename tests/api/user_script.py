"""A program as a user would write it. A test runs it, and checks it with mypy's strict mode."""

import asyncio
import itertools

from asyncengine import Action, ApplyError, ChangeEvent, Engine, Halt, Hook, Limit
from asyncengine.backends import MemoryBackend
from asyncengine.sdk import Context, Gone, Provider, Resource, attribute, computed

SERVERS: dict[str, bool] = {}
IDS = itertools.count(1)


class Redis(Resource, type="acme_redis"):
    name: str = attribute(replaces=True)
    is_public: bool = False
    id: str = computed()
    port: int = computed(when=["is_public"])

    async def create(self, context: Context) -> None:
        self.id = f"{context.env['ACME_ACCOUNT']}-{next(IDS)}"
        await self.update(context, self)

    async def read(self, context: Context) -> None:
        if self.id not in SERVERS:
            raise Gone
        self.is_public = SERVERS[self.id]

    async def update(self, context: Context, prior: "Redis") -> None:
        SERVERS[self.id] = self.is_public
        self.port = 6380 if self.is_public else 6379

    async def delete(self, context: Context) -> None:
        del SERVERS[self.id]


class Acme(Provider, resources=[Redis]):
    url: str = "http://127.0.0.1"


class KeepDatabases(Hook):
    async def pre_apply(self, event: ChangeEvent) -> None:
        if event.change.action is Action.DELETE:
            raise Halt(f"{event.workspace.name} keeps {event.change.address}")


async def main() -> None:
    async with Engine(
        providers={"acme/acme": Acme},
        hooks=[KeepDatabases()],
        limits=[Limit("aws_route53_*", per_second=5, scope="engine")],
    ) as engine:
        credentials = {"ACME_ACCOUNT": "ada"}
        workspace = engine.workspace(
            "infra", name="default", variables={"size": 3}, env=credentials, backend=MemoryBackend()
        )
        plan = await workspace.plan()
        change = plan.changes[0]
        print(change.address, change.action, change.before)
        result = await workspace.apply(plan, parallelism=50)
        print(result.outputs["ports"])
        state = await workspace.state()
        print(len(state.addresses))

        SERVERS["ada-1"] = True
        async with workspace.start(await workspace.plan()) as run:
            async for event in run:
                if isinstance(event, ChangeEvent):
                    print(event.kind, event.change.action)

        try:
            await workspace.apply(mode="destroy")
        except ApplyError as error:
            print(len(error.result.skipped), len(SERVERS))


asyncio.run(main())
