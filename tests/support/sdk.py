"""Runs configurations against a provider class, with one state throughout."""

import pytest

from asyncengine import AsyncEngineError, Configuration, Engine
from asyncengine.backends import MemoryBackend
from asyncengine.sdk import Provider, Resource

REQUIRED = 'terraform {\n  required_providers {\n    t = { source = "test/t" }\n  }\n}\n'


class Inert(Resource):
    async def create(self, context):
        pass

    async def update(self, context, prior):
        pass

    async def delete(self, context):
        pass


class Bench:
    def __init__(self, *resources, provider=None, provisioners=None, hooks=(), **options):
        self.backend = MemoryBackend()
        self._options = options
        self._engine_options = {"provisioners": provisioners, "hooks": hooks}
        self.use(*resources, provider=provider)

    def use(self, *resources, provider=None):
        class Made(Provider, resources=resources):
            pass

        self.engine = Engine(providers={"test/t": provider or Made}, **self._engine_options)

    def workspace(self, text):
        configuration = Configuration.from_strings({"main.tf": text, "versions.tf": REQUIRED})
        return self.engine.workspace(configuration, backend=self.backend, **self._options)

    async def apply(self, text, **options):
        return await self.workspace(text).apply(**options)

    async def changes(self, text, **options):
        plan = await self.workspace(text).plan(**options)
        return {each.address: each for each in plan.changes if each.action.value != "no-op"}

    async def failure(self, text, **options):
        with pytest.raises(AsyncEngineError) as caught:
            await self.apply(text, **options)
        return caught.value

    async def stored(self, address):
        return (await self.workspace("").state()).attributes(address)

    async def addresses(self):
        return (await self.workspace("").state()).addresses


def resource(body="", type="t_thing", name="a"):
    return f'resource "{type}" "{name}" {{\n{body}\n}}\n'


def later(value, name="later"):
    """`terraform_data.later.output` is this value, but unknown in any plan where `name`'s input changes."""
    return f'resource "terraform_data" "{name}" {{\n  input = {value}\n}}\n'
