"""A provider for the HTTP API in cloud_api.py."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal, Self
from urllib.parse import quote

import anyio.to_thread
import httpx

from asyncengine.sdk import Context, Gone, Provider, Resource, attribute, computed


class Server(Resource, type="cloud_server"):
    """A virtual machine."""

    name: str = attribute(replaces=True)
    size: Literal["small", "medium", "large"] = "small"
    labels: dict[str, str] = attribute(default={})
    id: str = computed()
    hostname: str | None = computed()

    async def create(self, context: Context[Cloud]) -> None:
        cloud = context.provider
        server = await cloud.call("POST", "/servers", name=self.name, size=self.size, labels=self.labels)
        self.id = server["id"]
        # From here on, not even a kill can lose the server.
        await context.checkpoint()
        while server["status"] != "running":
            await context.stop.sleep(cloud.poll_seconds)
            server = await cloud.call("GET", self._path)
        self.hostname = server["hostname"]

    async def read(self, context: Context[Cloud]) -> None:
        server = await context.provider.call("GET", self._path)
        self.name, self.size, self.labels = server["name"], server["size"], server["labels"]
        self.hostname = server["hostname"]

    async def update(self, context: Context[Cloud], prior: Self) -> None:
        await context.provider.call("PATCH", self._path, size=self.size, labels=self.labels)

    async def delete(self, context: Context[Cloud]) -> None:
        await context.provider.call("DELETE", self._path)

    async def import_(self, context: Context[Cloud], id: str) -> None:
        self.id = id

    @property
    def _path(self) -> str:
        return f"/servers/{quote(self.id, safe='')}"


class Cloud(Provider, resources=[Server]):
    url: str = attribute(default="http://127.0.0.1:8640", env="CLOUD_URL")
    token: str = attribute(sensitive=True, env="CLOUD_TOKEN")
    poll_seconds: float = 0.5

    @asynccontextmanager
    async def lifespan(self, context: Context) -> AsyncIterator[None]:
        headers = {"Authorization": f"Bearer {self.token}"}
        # Making a client reads certificates from disk. With trust_env it would read the host's proxy too.
        make = partial(httpx.AsyncClient, base_url=self.url, headers=headers, trust_env=False)
        self.client: httpx.AsyncClient = await anyio.to_thread.run_sync(make)
        async with self.client:
            yield

    async def call(self, method: str, path: str, **body: object) -> Any:
        response = await self.client.request(method, path, json=body or None)
        if response.status_code == httpx.codes.NOT_FOUND:
            raise Gone
        return response.raise_for_status().json()
