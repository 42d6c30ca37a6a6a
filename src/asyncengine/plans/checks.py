"""The results of conditions and check blocks, as a state file keeps them."""

from collections.abc import Iterable
from typing import Any, Final

from asyncengine.plans.model import CheckResult

_STORED_KINDS: Final = {"resource": "resource", "output_value": "output", "check": "check", "var": "var"}


def overall_status(check: CheckResult) -> str:
    """The worst among the block's instances. A block with none passes."""
    if check.objects is None:
        return "unknown"
    statuses = {status for status, _ in check.objects.values()}
    return next((status for status in ("error", "fail", "unknown") if status in statuses), "pass")


def checks_to_state_json(checks: Iterable[CheckResult]) -> Any:
    ordered = sorted(checks, key=lambda check: (check.kind, check.block))
    return [_stored(check) for check in ordered] or None


def checks_from_state_json(stored: Any) -> tuple[CheckResult, ...]:
    """Skips entries that it cannot read: they are only a report, and another engine may add kinds."""
    kinds: dict[str, Any] = {written: kind for kind, written in _STORED_KINDS.items()}
    checks = []
    for entry in stored if isinstance(stored, list) else ():
        try:
            objects = {
                str(each["object_addr"]): (each["status"], tuple(each.get("failure_messages") or ()))
                for each in entry.get("objects") or ()
            }
            expanded = objects or entry["status"] != "unknown"
            kind = kinds[entry["object_kind"]]
            checks.append(CheckResult(kind, str(entry["config_addr"]), objects if expanded else None))
        except (AttributeError, KeyError, TypeError):
            continue
    return tuple(checks)


def _stored(check: CheckResult) -> dict[str, Any]:
    objects = [
        {"object_addr": address, "status": status} | ({"failure_messages": [*messages]} if messages else {})
        for address, (status, messages) in sorted((check.objects or {}).items())
    ]
    return {
        "object_kind": _STORED_KINDS[check.kind],
        "config_addr": check.block,
        "status": overall_status(check),
        "objects": objects or None,
    }
