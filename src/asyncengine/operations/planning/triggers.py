"""`replace_triggered_by`."""

from asyncengine.addresses import InstanceAddress, ObjectAddress
from asyncengine.config.model import ReplaceTrigger
from asyncengine.errors import ConfigurationError
from asyncengine.language.expression import Expression
from asyncengine.operations.lifecycle.instance import Instance
from asyncengine.operations.planning.context import PlanContext
from asyncengine.operations.planning.keys import evaluate_key
from asyncengine.plans.model import Action
from asyncengine.values.equality import same
from asyncengine.values.paths import exact_value_at
from asyncengine.values.value import Key


async def is_triggered(context: PlanContext, instance: Instance) -> bool:
    assert instance.item is not None
    triggers = instance.item.block.lifecycle.replace_triggered_by
    return any([await _fires(context, instance, trigger) for trigger in triggers])


async def _fires(context: PlanContext, instance: Instance, trigger: ReplaceTrigger) -> bool:
    async def step(expression: Expression) -> int | str:
        assert instance.scope is not None
        key = await evaluate_key(context, expression, instance.scope, "replace_triggered_by")
        return Key(key) if isinstance(key, str) else key

    module = instance.address.module
    path = (
        *trigger.path,
        *[each if isinstance(each, str) else await step(each) for each in trigger.computed_steps],
    )
    if trigger.key is None and not path:
        return (module, trigger.resource) in context.altered
    address = InstanceAddress(module, trigger.resource, await step(trigger.key) if trigger.key else None)
    change = context.changes.get(ObjectAddress(address))
    if change is None:
        if context.selection.partial:
            return False
        detail = f"There is no instance {address}."
        raise ConfigurationError.of("Invalid replace_triggered_by", detail, trigger.range)
    if not (change.action is Action.UPDATE or change.action.replaces):
        return False
    before, after = exact_value_at(change.before, path), exact_value_at(change.after, path)
    return not path or not (same(before, after) if before and after else before is after)
