"""A Redis service whose port changes when an instance is made public or private.

JSON files in `cloud/` stand in for the service.
"""

import json
import uuid
from typing import Self

import anyio

from asyncengine.sdk import Context, Gone, Provider, Resource, attribute, computed

PRIVATE_PORT = 6379
PUBLIC_PORT = 16379


class Redis(Resource, type="acme_redis"):
    """A Redis instance."""

    name: str = attribute(replaces=True)
    is_public: bool = False
    memory_mb: int = 256
    id: str = computed()
    port: int = computed(when=["is_public"])

    async def create(self, context: Context) -> None:
        self.id = uuid.uuid4().hex
        await self._save(context)

    async def read(self, context: Context) -> None:
        try:
            found = json.loads(await self._file(context).read_text())
        except FileNotFoundError:
            raise Gone from None
        self.is_public, self.memory_mb, self.port = found["is_public"], found["memory_mb"], found["port"]

    async def update(self, context: Context, prior: Self) -> None:
        await self._save(context)

    async def delete(self, context: Context) -> None:
        await self._file(context).unlink(missing_ok=True)

    async def _save(self, context: Context) -> None:
        self.port = PUBLIC_PORT if self.is_public else PRIVATE_PORT
        file = self._file(context)
        await file.parent.mkdir(exist_ok=True)
        settings = {"is_public": self.is_public, "memory_mb": self.memory_mb, "port": self.port}
        await file.write_text(json.dumps(settings))

    def _file(self, context: Context) -> anyio.Path:
        return anyio.Path(context.directory, "cloud", f"{self.id}.json")


class Acme(Provider, resources=[Redis]):
    pass
