"""How each block's conditions came out, for the plan and the state."""

from collections.abc import Iterable
from typing import Literal

from asyncengine.operations.blueprint.blueprint import Blueprint
from asyncengine.operations.blueprint.items import CheckItem, Item, OutputItem, ResourceItem, VariableItem
from asyncengine.plans.model import CheckResult

Status = Literal["pass", "fail", "error", "unknown"]
_Kind = Literal["resource", "output_value", "check", "var"]
_WORST_FIRST: tuple[Status, ...] = ("error", "fail", "unknown", "pass")


def kind_of(item: Item) -> _Kind | None:
    """None for an item without conditions."""
    match item:
        case ResourceItem(block=block) if block.lifecycle.preconditions or block.lifecycle.postconditions:
            return "resource"
        case OutputItem(output=output) if output.preconditions:
            return "output_value"
        case VariableItem(variable=variable) if variable.validations:
            return "var"
        case CheckItem():
            return "check"
    return None


class CheckResults:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._seen: dict[Item, dict[str, list[tuple[Status, str | None]]]] = {}

    def report(self, item: Item, address: str, status: Status, message: str | None = None) -> None:
        self._seen.setdefault(item, {}).setdefault(address, []).append((status, message))

    def report_no_instances(self, item: Item) -> None:
        """Such a block passes, where one that was never reached has no result."""
        self._seen.setdefault(item, {})

    def results(self, earlier: Iterable[CheckResult] = ()) -> tuple[CheckResult, ...]:
        """What this walk did not check stays as it was in `earlier`."""
        before = {result.block: result.objects for result in earlier}
        results = []
        for item in self._blueprint.named.values():
            if kind := kind_of(item):
                objects = dict(before.get(str(item)) or {})
                for address, reports in self._seen.get(item, {}).items():
                    worst = min((status for status, _ in reports), key=_WORST_FIRST.index)
                    objects[address] = worst, tuple(message for _, message in reports if message)
                reached = item in self._seen or before.get(str(item)) is not None
                results.append(CheckResult(kind, str(item), objects if reached else None))
        return tuple(results)
