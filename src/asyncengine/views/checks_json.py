"""The `checks` of a JSON plan or state."""

from collections.abc import Iterable

from asyncengine.addresses import InstanceKey, ModuleInstance, format_module, parse_steps
from asyncengine.errors import ConfigurationError
from asyncengine.plans.checks import overall_status
from asyncengine.plans.model import CheckResult
from asyncengine.views.json_values import JSONObject, present


def checks_to_json(checks: Iterable[CheckResult]) -> list[JSONObject]:
    return [_check(check) for check in sorted(checks, key=lambda check: check.block)]


def _check(check: CheckResult) -> JSONObject:
    module, steps = _split(check.block)
    names = [name for name, _ in steps]
    address = present(kind=check.kind, module=module, name=names and names[-1], to_display=check.block)
    if check.kind == "resource" and len(names) > 1:
        address |= {"mode": names[0] if len(names) > 2 else "managed", "type": names[-2]}
    instances = [_instance(name, *result) for name, result in sorted((check.objects or {}).items())]
    return present(address=address, status=overall_status(check), instances=instances)


def _instance(name: str, status: str, messages: tuple[str, ...]) -> JSONObject:
    module, steps = _split(name)
    address = present(module=module, to_display=name)
    if steps and steps[-1][1] is not None:
        address["instance_key"] = steps[-1][1]
    return present(address=address, status=status, problems=[{"message": each} for each in sorted(messages)])


def _split(address: str) -> tuple[str, list[tuple[str, InstanceKey]]]:
    """An address's module, and the steps after it. A stored address that is malformed has neither."""
    try:
        steps = parse_steps(address)
    except ConfigurationError:
        return "", []
    module: ModuleInstance = ()
    while len(steps) > 2 and steps[0] == ("module", None):
        module, steps = (*module, steps[1]), steps[2:]
    return format_module(module), steps
