"""A misspelt limit would silently limit nothing."""

from collections.abc import Collection

from asyncengine.api.plan import Plan
from asyncengine.diagnostics import Diagnostic, warning
from asyncengine.operations.scheduling import Limit


def idle_limits(limits: Collection[Limit], plan: Plan) -> list[Diagnostic]:
    if not limits:
        return []
    data = plan._data
    used = {(change.provider.source, change.address.resource.type) for change in data.changes}
    used |= {
        (each.provider.source, at.instance.resource.type) for at, each in data.prior_state.objects.items()
    }
    return [
        warning(
            "A limit applies to nothing",
            f'No resource matches "{":".join(filter(None, (limit.provider, limit.types)))}". '
            "Write a type such as aws_instance or aws_iam_*, or a provider as aws:*.",
        )
        for limit in limits
        if used and not any(limit._covers(*each) for each in used)
    ]
