"""The service's use of asyncengine: a workspace for each tenant, its pending plan, and its apply."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator
from typing import Any

from asyncengine import (
    ApplyError,
    AsyncEngineError,
    ChangeEvent,
    Configuration,
    Engine,
    Plan,
    ProvisionerEvent,
    Workspace,
)
from asyncengine.backends import Backend

Message = dict[str, Any]


class NotFound(Exception):
    """The tenant has no such plan or run."""


class Conflict(Exception):
    """The request does not fit what the tenant is doing now."""


class Job:
    """One apply. It outlives the request that approved it, and any number of readers can follow it."""

    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self.run = workspace.start(plan)
        self._messages: list[Message] = []
        self._news = asyncio.Event()
        self.task = asyncio.create_task(self._apply())

    async def follow(self, start: int) -> AsyncIterator[tuple[int, Message]]:
        """Each message with its number, from `start` to the end of the apply."""
        while True:
            news, ended = self._news, self.task.done()
            while start < len(self._messages):
                yield start, self._messages[start]
                start += 1
            if ended:
                return
            await news.wait()

    async def _apply(self) -> None:
        end: Message = {"kind": "end", "status": "failed"}
        try:
            async with self.run as run:
                async for event in run:
                    if isinstance(event, ChangeEvent):
                        change = {"address": event.address, "action": event.change.action}
                        self._tell({"kind": event.kind, **change, "errors": list(map(str, event.errors))})
                    elif isinstance(event, ProvisionerEvent) and event.kind == "provisioner_output":
                        self._tell({"kind": event.kind, "address": event.address, "line": event.line})
                end |= {"status": "applied", "applied": (await run.result()).applied}
        except ApplyError as error:
            result = error.result
            end |= {
                "status": "stopped" if result.stopped else "failed",
                "error": str(error),
                "applied": result.applied,
                "failed": result.failed,
                "skipped": result.skipped,
                "in_doubt": result.in_doubt,
            }
        except AsyncEngineError as error:
            end |= {"status": "refused", "error": str(error)}
        finally:
            self._tell(end)

    def _tell(self, message: Message) -> None:
        self._messages.append(message)
        self._news.set()
        self._news = asyncio.Event()


class Tenants:
    """Keeps each tenant's latest plan and latest job in memory, and its state in the backend."""

    def __init__(self, engine: Engine, configuration: Configuration, backend: Backend) -> None:
        self._engine = engine
        self._configuration = configuration
        self._backend = backend
        self._plans: dict[str, tuple[str, Plan]] = {}
        self._jobs: dict[str, Job] = {}

    def workspace(self, tenant: str, **variables: object) -> Workspace:
        return self._engine.workspace(
            self._configuration,
            # A workspace's name becomes a path or a key, so it is not the tenant's to choose.
            name=hashlib.sha256(tenant.encode()).hexdigest(),
            variables={"tenant": tenant, **variables},
            env={},  # A real service passes this tenant's credentials. The service's own stay out.
            backend=self._backend,
        )

    async def plan(self, tenant: str, servers: int) -> tuple[str, Plan]:
        self._require_idle(tenant)
        plan = await self.workspace(tenant, servers=servers).plan()
        self._plans[tenant] = pending = secrets.token_urlsafe(), plan
        return pending

    def approve(self, tenant: str, plan_id: str) -> Job:
        pending = self._plans.get(tenant)
        if pending is None or pending[0] != plan_id:
            raise NotFound("There is no such pending plan.")
        self._require_idle(tenant)
        # The plan holds its variables. If it has gone stale, the apply refuses it.
        self._jobs[tenant] = job = Job(self.workspace(tenant), self._plans.pop(tenant)[1])
        return job

    def job(self, tenant: str, run_id: str) -> Job:
        job = self._jobs.get(tenant)
        if job is None or job.run.id != run_id:
            raise NotFound("There is no such run.")
        return job

    async def wait_for_jobs(self) -> None:
        await asyncio.gather(*(job.task for job in self._jobs.values()))

    def _require_idle(self, tenant: str) -> None:
        if tenant in self._jobs and not self._jobs[tenant].task.done():
            raise Conflict("An apply is running.")
