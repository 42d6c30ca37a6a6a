"""Data sources and ephemeral resources: values that are read, not made."""

from datetime import UTC, datetime

import anyio
from anyio.abc import TaskGroup

from asyncengine.errors import ProviderError
from asyncengine.operations.evaluation.context import diagnostics_of
from asyncengine.operations.evaluation.expansion import address_in
from asyncengine.operations.lifecycle.instance import Instance
from asyncengine.operations.lifecycle.objects import store, with_marks
from asyncengine.providers.proposal import planned_data
from asyncengine.providers.protocol import Reply
from asyncengine.state.model import StoredObject
from asyncengine.values.marks import mark_paths, marked_paths, unmarked
from asyncengine.values.value import EPHEMERAL, Value

# A provider that keeps asking for a renewal in the past must not spin the loop.
_MIN_RENEWAL_SECONDS = 0.05


def not_yet_read(instance: Instance, config: Value) -> Value:
    return with_marks(instance, planned_data(instance.schema.block, unmarked(config)), marked_paths(config))


async def read_data(instance: Instance, config: Value) -> tuple[Value, StoredObject]:
    """The value, and its record for the state, which as in OpenTofu lacks the marks of the schema."""
    reply = await instance.ask(lambda: instance.provider.read_data(instance.subject, unmarked(config)))
    value = _result(instance, config, reply)
    return value, store(instance, mark_paths(reply.value, marked_paths(config)), b"", None)


def note_failed_probe(instance: Instance, error: ProviderError) -> None:
    """A data source inside a check block that cannot be read fails the check, and is only a warning."""
    assert instance.item is not None
    assert instance.scope is not None
    context = instance.context
    check = context.blueprint.named[instance.item.module, f"check.{instance.item.block.check}"]
    for each in error.diagnostics:
        context.checks.report(check, address_in(instance.scope.namespace, check), "fail", each.summary)
    context.warn(*error.diagnostics)


def _result(instance: Instance, config: Value, reply: Reply) -> Value:
    instance.accept(reply.diagnostics, config)
    if reply.value.is_null or not reply.value.is_wholly_known:
        raise instance.provider_fault("Invalid result", ["What was read is null, or holds unknown values."])
    return with_marks(instance, reply.value, marked_paths(config))


class Ephemerals:
    """The ephemeral resources that a walk has opened. They are renewed until it ends, and then closed."""

    def __init__(self) -> None:
        self._open: list[tuple[Instance, Reply]] = []
        self._renewals: TaskGroup | None = None

    async def open(self, instance: Instance, config: Value) -> Value:
        reply = await instance.ask(
            lambda: instance.provider.open_ephemeral(instance.subject, unmarked(config))
        )
        value = _result(instance, config, reply)
        self._open.append((instance, reply))
        if reply.renew_at and self._renewals:
            self._renewals.start_soon(self._keep_alive, instance, reply)
        return value.marked(EPHEMERAL)

    async def __aenter__(self) -> None:
        self._renewals = await anyio.create_task_group().__aenter__()

    async def __aexit__(self, *_: object) -> None:
        assert self._renewals is not None
        self._renewals.cancel_scope.cancel()
        # The body's exception is not passed on, so that it is not wrapped in a group.
        await self._renewals.__aexit__(None, None, None)
        for instance, lease in reversed(self._open):
            async with instance.context.stop.until_abort():
                try:
                    instance.accept(await instance.provider.close_ephemeral(instance.subject, lease.private))
                except Exception as error:
                    instance.context.warn(*diagnostics_of(error, instance.address))

    async def _keep_alive(self, instance: Instance, lease: Reply) -> None:
        try:
            while lease.renew_at:
                await anyio.sleep(
                    max((lease.renew_at - datetime.now(UTC)).total_seconds(), _MIN_RENEWAL_SECONDS)
                )
                renewed = await instance.provider.renew_ephemeral(instance.subject, lease.private)
                instance.accept(renewed.diagnostics, lease.value.marked(EPHEMERAL))
                lease.private, lease.renew_at = renewed.private, renewed.renew_at
        except Exception as error:
            instance.context.warn(*diagnostics_of(error, instance.address))
