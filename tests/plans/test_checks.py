import pytest

from asyncengine.plans.checks import checks_from_state_json, checks_to_state_json, overall_status
from asyncengine.plans.model import CheckResult


@pytest.mark.parametrize(
    ("statuses", "overall"),
    [("", "pass"), ("pass unknown", "unknown"), ("unknown fail pass", "fail"), ("fail error", "error")],
)
def test_the_worst_instance_decides(statuses, overall):
    objects = {f"a.b[{at}]": (status, ()) for at, status in enumerate(statuses.split())}
    assert overall_status(CheckResult("resource", "a.b", objects)) == overall


def test_the_stored_form_tells_no_instances_from_not_expanded():
    checks = (
        CheckResult("output_value", "output.o", {"output.o": ("fail", ("Too big.",))}),
        CheckResult("resource", "a.none", {}),
        CheckResult("resource", "a.unexpanded", None),
    )
    stored = checks_to_state_json(checks)
    assert stored[0] == {
        "object_kind": "output",
        "config_addr": "output.o",
        "status": "fail",
        "objects": [{"object_addr": "output.o", "status": "fail", "failure_messages": ["Too big."]}],
    }
    assert [(each["status"], each["objects"]) for each in stored[1:]] == [("pass", None), ("unknown", None)]
    assert checks_from_state_json(stored) == checks
    assert checks_to_state_json(()) is None


@pytest.mark.parametrize("stored", [None, 3, [3], [{}], [{"object_kind": "new", "status": "pass"}]])
def test_unreadable_entries_are_skipped(stored):
    assert checks_from_state_json(stored) == ()
