"""Plays a history with both engines, and finds where they differ.

OpenTofu leads. We start each step from what it left, so one difference does not cause the next.
"""

import copy
import json
import re
import shutil
from dataclasses import dataclass, field

from tests.conformance.runner.scenarios import summarize_plan, summarize_state
from tests.differential.order import order_faults, planned_operations
from tests.differential.tolerated import reconcile

STATE = "terraform.tfstate"
OTHER_STATE = json.dumps({"version": 4, "serial": 1, "lineage": "other", "outputs": {}, "resources": []})


@dataclass
class Outcome:
    before: dict[str, str]  # the state and the files that resources made, as the step found them
    failed: str | None = None
    message: str = ""
    plan: dict = field(default_factory=dict)
    state: str = ""
    events: str = ""
    graph: str = ""  # of the apply, from OpenTofu alone

    def summary(self):
        state = summarize_state(_without_chance(self.state, self.before.get(STATE, "")), _deposed_label)
        return {"failed": self.failed, **summarize_plan(copy.deepcopy(self.plan), _deposed_label), **state}


def lead(tofu, folder, steps):
    """What OpenTofu makes of each step."""
    player = _Player(tofu, folder, leads=True)
    return [player.play(step, _left_in(folder, drift=step.drift)) for step in steps]


def follow(ours, folder, steps, outcomes):
    """Yields the number of each step in which we differ, and how."""
    player = _Player(ours, folder, leads=False)
    for number, (step, theirs) in enumerate(zip(steps, outcomes, strict=True), 1):
        mine = player.play(step, theirs.before)
        if found := _compare(step, theirs, mine):
            yield number, found


def write_step(folder, step, before):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "made", ignore_errors=True)
    (folder / STATE).unlink(missing_ok=True)
    for name, text in {**step.files, **before, "other.tfstate": OTHER_STATE}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def _left_in(folder, *, drift):
    paths = [*folder.glob(STATE), *(() if drift else folder.glob("made/*"))]
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


class _Player:
    def __init__(self, engine, folder, *, leads):
        self._engine = engine
        self._folder = folder
        self._leads = leads
        self._installed = set()

    def play(self, step, before):
        write_step(self._folder, step, before)
        outcome = Outcome(before)
        if self._init(outcome, step) and self._call(outcome, "plan", "-json", "-out=plan.out", *step.options):
            self._apply(outcome)
        outcome.state = _left_in(self._folder, drift=True).get(STATE, "")
        return outcome

    def _init(self, outcome, step):
        texts = [*step.files.items(), (STATE, outcome.before.get(STATE, ""))]
        needs = {(name, call) for name, text in texts for call in re.findall(r'module "\w+"', text)}
        needs |= {found for _, text in texts for found in re.findall(r'"(null|local)_', text)}
        if needs <= self._installed:
            return True
        done = self._call(outcome, "init", "-no-color")
        self._installed = needs if done else set()
        return done

    def _apply(self, outcome):
        if not (shown := self._call(outcome, "show", "-json", "plan.out")):
            return
        outcome.plan = json.loads(shown.out)
        if self._leads and planned_operations(outcome.plan):
            outcome.graph = self._engine.call(self._folder, "graph", "-plan=plan.out").out
        self._call(outcome, "apply", "-json", "plan.out")

    def _call(self, outcome, verb, *args):
        """The reply, if the command succeeded."""
        reply = self._engine.call(self._folder, verb, *args)
        if verb == "apply":
            outcome.events = reply.out
        if reply.code == 0:
            return reply
        errors = " | ".join(f"{each['summary']}: {each.get('detail')}" for each in reply.diagnostics())
        outcome.message = errors + reply.err
        crashed = reply.code != 1 or reply.crashed or "Internal error" in errors
        outcome.failed = "crash" if crashed else {"init": "plan"}.get(verb, verb)
        return None


def _deposed_label(attributes):
    return f" (deposed {attributes['id'][:8] if attributes else 'and gone'})"


def _without_chance(state, before):
    """Masks new ids, and the random number of null_data_source."""

    def mask(match):
        return match[0] if match[1] in before else '"id": "new"'

    return re.sub(r'"id": ?"([^"]+)"', mask, re.sub(r'"random": ?"\d+"', '"random": ""', state))


def _compare(step, theirs, mine):
    want, got = reconcile(step, theirs, mine)
    if want.get("failed") != got.get("failed") and not (theirs.plan and mine.plan):
        found = [f"failed: tofu in {theirs.failed}, we in {mine.failed}"]
    else:
        found = list(_differences(want, got, ""))
    if want and not found:
        found = order_faults(theirs.plan, theirs.graph, mine.events)
    said = [
        f"{who} said: {each.message[:400]}" for who, each in (("tofu", theirs), ("we", mine)) if each.failed
    ]
    return found and found + said


def _differences(want, got, path):
    if want == got or not (want or got or path.count("/") > 1):
        return
    if path.count("/") < 2 and isinstance(want or got, dict):
        want, got = want or {}, got or {}
    if isinstance(want, dict) and isinstance(got, dict):
        for key in {**want, **got}:
            yield from _differences(want.get(key), got.get(key), f"{path}/{key}")
    else:
        yield f"{path}: tofu {json.dumps(want)[:160]}, we {json.dumps(got)[:160]}"
