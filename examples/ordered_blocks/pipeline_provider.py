"""A pipeline whose steps are blocks of two types, in the order in which they are written.

A JSON file stands in for the service that would run it.
"""

import json
from typing import Self

import anyio

from asyncengine.sdk import Block, Context, Gone, Provider, Resource, attribute


class ScriptAction(Block, type="script_action"):
    script: str


class ContainerAction(Block, type="container_action"):
    image: str
    arguments: list[str] = attribute(default=[])


def to_step(action: ScriptAction | ContainerAction) -> list[str]:
    match action:
        case ScriptAction():
            return ["script", action.script]
        case ContainerAction():
            return ["container", action.image, *action.arguments]


def from_step(step: list[str]) -> ScriptAction | ContainerAction:
    kind, first, *rest = step
    return ScriptAction(script=first) if kind == "script" else ContainerAction(image=first, arguments=rest)


class Pipeline(Resource, type="ci_pipeline"):
    """Actions that run one after another."""

    name: str = attribute(replaces=True, validate=str.isidentifier)
    actions: list[ScriptAction | ContainerAction]

    async def create(self, context: Context) -> None:
        await self._file(context).write_text(json.dumps([to_step(action) for action in self.actions]))

    async def read(self, context: Context) -> None:
        try:
            text = await self._file(context).read_text()
        except FileNotFoundError:
            raise Gone from None
        self.actions = [from_step(step) for step in json.loads(text)]

    async def update(self, context: Context, prior: Self) -> None:
        await self.create(context)

    async def delete(self, context: Context) -> None:
        await self._file(context).unlink(missing_ok=True)

    def _file(self, context: Context) -> anyio.Path:
        return anyio.Path(context.directory, f"{self.name}.pipeline.json")


class Ci(Provider, resources=[Pipeline]):
    pass
