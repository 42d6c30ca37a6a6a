import logging
import traceback

import pytest

from asyncengine import REDACTED, ApplyError, AsyncEngineError, Unparsed
from tests.support.embedding import Answers, Recorder

pytestmark = pytest.mark.anyio

SECRET = "planted-secret"
VARIABLE = 'variable "s" { sensitive = true }\n'
USES = (
    VARIABLE
    + """
variable "plain" {}
resource "shop_item" "a" {
  name     = "a"
  note     = "is ${var.s}"
  password = var.plain
  provisioner "local-exec" { command = "echo ${var.s}" }
}
resource "terraform_data" "b" {
  input            = { nested = [var.s], open = 1 }
  triggers_replace = shop_item.a.password
}
output "s" {
  value     = var.s
  sensitive = true
}
"""
)


def everything_in(event):
    plan = getattr(event, "plan", None)
    changes = [*plan.changes, *plan.drift] if plan else [event.change] if hasattr(event, "change") else []
    parts = [event, vars(event), *((each, each.before, each.after) for each in changes)]
    if plan:
        parts += [plan.render(), *(vars(each) for each in plan.outputs.values())]
    return repr(parts)


async def test_no_event_log_or_repr_holds_a_secret(workspace, caplog):
    caplog.set_level(logging.DEBUG, "asyncengine")
    hook, shown = Recorder(), []
    for number, mode in enumerate(["normal", "normal", "destroy"]):
        given = {"s": f"{SECRET}{number}", "plain": Unparsed(f"{SECRET}{number}")}
        using = workspace(USES, variables=given, env={"KEY": SECRET}, hooks=[hook])
        plan = await using.plan(mode=mode)
        result = await using.apply(plan, trace=True)
        shown += [using, given["plain"], plan, plan.changes, plan.outputs, plan.render(), result]
        shown += [result.state, result.trace, await using.variables(), await using.graph(plan)]
    assert "run started" in caplog.text
    for text in [caplog.text, *map(repr, shown), *map(everything_in, hook.events)]:
        assert SECRET not in text
    first = next(each for each in hook.events if each.kind == "post_apply").change
    assert (first.after["name"], first.after["note"], first.after["password"]) == ("a", REDACTED, REDACTED)


async def test_the_caller_gets_the_values_and_is_told_which_are_sensitive(workspace):
    using = workspace(USES, variables={"s": SECRET, "plain": "p"})
    plan = await using.plan()
    assert plan.changes[0].after["note"] == f"is {SECRET}"
    assert set(plan.changes[0].sensitive_paths) == {("note",), ("password",)}
    assert (plan.outputs["s"].after, plan.outputs["s"].sensitive) == (SECRET, True)
    state = (await using.apply(plan)).state
    assert (state.outputs, state.sensitive_outputs) == ({"s": SECRET}, {"s"})


FAILURES = {
    "provider": 'resource "shop_item" "a" { name = var.s }',
    "provisioner": 'resource "terraform_data" "a" {\nprovisioner "local-exec" { command = "${var.s}" }\n}',
    "function": "locals { n = tonumber(var.s) }",
    "file": "locals { n = file(var.s) }",
    "index": "locals { n = { a = 1 }[var.s] }",
    "for_each": 'resource "terraform_data" "a" { for_each = toset([var.s]) }',
    "output": 'output "o" { value = var.s }',
    "condition": 'output "o" {\nvalue = 1\n'
    'precondition {\ncondition = var.s == ""\nerror_message = var.s\n}\n}',
}


def told(error):
    return "".join([*traceback.format_exception(error), repr(error), repr(error.diagnostics)])


@pytest.mark.parametrize("failure", FAILURES)
async def test_no_error_holds_a_secret(workspace, shop, caplog, failure):
    async def creating(item, context):
        raise ValueError(f"{item.name} is taken")

    caplog.set_level(logging.DEBUG, "asyncengine")
    shop.creating, hook = creating, Recorder()
    with pytest.raises(AsyncEngineError) as caught:
        await workspace(VARIABLE + FAILURES[failure], variables={"s": SECRET}, hooks=[hook]).apply()
    assert isinstance(caught.value, ApplyError) == failure.startswith("provi")
    assert SECRET not in "".join([told(caught.value), caplog.text, *map(everything_in, hook.events)])


@pytest.mark.parametrize("type", ["number", "list(string)"])
@pytest.mark.parametrize(
    "given",
    [
        {"variables": {"s": SECRET}},
        {"variables": {"s": SECRET.encode()}},
        {"variables": {"s": Unparsed(SECRET)}},
        {"env": {"TF_VAR_s": f"[{SECRET}"}},
        {"input": Answers({"var.s": SECRET})},
    ],
    ids=["value", "bytes", "unparsed", "env", "input"],
)
async def test_a_secret_of_the_wrong_type_is_not_quoted(workspace, given, type):
    with pytest.raises(AsyncEngineError) as caught:
        await workspace(f'variable "s" {{\nsensitive = true\ntype = {type}\n}}', **given).plan()
    assert SECRET not in told(caught.value)
