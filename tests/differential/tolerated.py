"""The cases in which we differ from OpenTofu on purpose."""

import re
from itertools import product

from tests.conformance.runner.scenarios import summarize_state
from tests.differential.order import left_undone


def reconcile(step, theirs, mine):
    """What each engine did, without what may differ."""
    want, got = theirs.summary(), mine.summary()
    if mine.failed == "crash":
        return want, got
    # Where OpenTofu finds no order or crashes, it gives nothing to compare with.
    if theirs.failed == "crash" or "Cycle: " in theirs.message:
        return {}, {}
    # It also refuses a moved block that competes with the move it infers for a module's first instance.
    if re.search(r"Ambiguous move.* (module\.\w+\.)*module\.\w+(\[0\])? moved", theirs.message):
        return {}, {}
    if _misses_implied_move(step, want, got) or _spares_too_little(step, want, got):
        return {}, {}
    if _deletes_excluded(step, want) or _overlooks_empty_module(theirs, want, got):
        return {}, {}
    _allow_sparing_untargeted(step, want, got)
    _allow_deletion_at_first_index(want, got)
    # OpenTofu filters the apply by -target and -exclude again, and so skips changes that it planned.
    if _is_partial(step) and left_undone(theirs.plan, theirs.graph):
        return _only_the_plan(want), _only_the_plan(got)
    if "-destroy" in step.options:
        _allow_in_destroy(step, want, got)
        _allow_refreshed_dependants(step, want, got)
        _allow_outputs_of_present_objects(step, theirs, want, got)
        _allow_keeping_stored_dependencies(step, theirs, want, got)
    _allow_reference_to_whole_block(step, want, got)
    _allow_outliving_deposed(want, got)
    _allow_no_entry_for_vanished_deposed(want)
    _allow_no_circular_dependencies(theirs, want, got)
    _allow_no_forgotten_dependencies(want, got)
    _allow_only_planned_outputs(step, want, got)
    _allow_only_stored_outputs_deleted(theirs, want, got)
    return want, got


def _misses_implied_move(step, want, got):
    """OpenTofu infers no move to or from index 0 for a module that holds a moved block, nor for what a
    moved block has just brought there. It replaces the objects, and we keep them.
    """
    return any("moved {" in text for text in step.files.values()) and any(
        address.count("[0]") != origin.count("[0]")
        and want.get("changes", {}).get(address, {}).get("actions") == ["create"]
        and f"to = {address}\n" not in step.files["main.tf"]
        for address, change in got.get("changes", {}).items()
        if (origin := change.get("moved_from"))
    )


def _allow_deletion_at_first_index(want, got):
    """With `count = 0` both delete such an object, and only its address in the plan differs."""
    theirs, ours = want.get("changes", {}), got.get("changes", {})
    for address in ours.keys() - theirs.keys():
        keyless = address.removesuffix("[0]")
        both = ours[address], theirs.get(keyless, {})
        if all(each.get("actions") == ["delete"] and each.get("moved_from") for each in both):
            del ours[address], theirs[keyless]


def _overlooks_empty_module(theirs, want, got):
    """OpenTofu infers no move to or from index 0 for a module whose objects all lie in modules below it."""
    holders = {re.match(r"(module\.[^.]+\.)*", address)[0] for address in _found(theirs).get("state", {})}
    for origin, address in _moves_of_ours_alone(want, got):
        if _block(origin) == _block(address):
            modules = (origin[: step.end()] for step in re.finditer(r"module\.[^.]+\.", origin))
            if next((each for each in modules if not address.startswith(each)), "") not in {"", *holders}:
                return True
    return False


def _moves_of_ours_alone(want, got):
    for address, change in got.get("changes", {}).items():
        if change.get("moved_from") in want.get("changes", {}):
            yield change["moved_from"], address
    # A refresh has no changes, so its moves show only in the state.
    theirs, ours = want.get("state", {}), got.get("state", {})
    for origin, address in product(theirs.keys() - ours.keys(), ours.keys() - theirs.keys()):
        if theirs[origin] == ours[address]:
            yield origin, address


def _spares_too_little(step, want, got):
    """In a destroy with -exclude, OpenTofu takes the deposed objects of a spared block, and what a
    spared block refers to but has not stored yet.
    """
    if "-destroy" not in step.options or not any(each.startswith("-exclude") for each in step.options):
        return False
    theirs, ours = want.get("changes", {}).keys(), got.get("changes", {}).keys()
    text = "".join(step.files.values())
    return (
        ours < theirs
        and not got["failed"]
        and all(
            "(deposed" in address
            or re.search(rf"\.{_block(address).rpartition('.')[2]}\b", text)
            or "local_file" in address  # gone already, which only we notice
            for address in theirs - ours
        )
    )


def _deletes_excluded(step, want):
    """OpenTofu overlooks -exclude for the objects of a module instance that is gone."""
    excluded = [each.removeprefix("-exclude=") for each in step.options if each.startswith("-exclude")]
    return any(
        change.get("reason") == "delete_because_no_module"
        and any(_is_within(address, each) for each in excluded)
        for address, change in want.get("changes", {}).items()
    )


def _allow_sparing_untargeted(step, want, got):
    """OpenTofu also deletes a targeted block's objects in a module instance that is gone and no target."""
    targets = [each.removeprefix("-target=") for each in step.options if each.startswith("-target")]
    for address in want.get("changes", {}).keys() - got.get("changes", {}).keys():
        if (
            want["changes"][address].get("reason") == "delete_because_no_module"
            and any(_is_within(_block(address), _block(each)) for each in targets)
            and not any(_is_within(address, each) for each in targets)
        ):
            del want["changes"][address]
            for summary in (want, got):
                summary.get("state", {}).pop(address, None)


def _allow_outliving_deposed(want, got):
    """After a failure we keep what a remaining deposed object depends on. OpenTofu deletes it."""
    state = got.get("state", {})
    needed = {name for at, each in state.items() if "(deposed" in at for name in each.get("dependencies", ())}
    for address in state.keys() - want.get("state", {}).keys() if got["failed"] else ():
        if _block(address) in needed:
            del state[address]


def _allow_no_entry_for_vanished_deposed(want):
    """OpenTofu lists a deposed object that the refresh found gone as a no-op. Both drop it."""
    for address, change in list(want.get("changes", {}).items()):
        if address.endswith("(deposed and gone)") and change["actions"] == ["no-op"]:
            del want["changes"][address]


def _allow_in_destroy(step, want, got):
    # We drop the data sources at the end of a destroy that succeeds. OpenTofu drops them as it goes.
    for address in got.get("state", {}).keys() - want.get("state", {}).keys() if got["failed"] else ():
        if re.search(r"(^|\.)data\.", address):
            del got["state"][address]
    # With -target, OpenTofu leaves a dependant's deposed objects behind, without what they depend on.
    for address in got.get("changes", {}).keys() - want.get("changes", {}).keys():
        if "(deposed" in address and any(each.startswith("-target") for each in step.options):
            del got["changes"][address]
            for summary in (want, got):
                summary.get("state", {}).pop(address, None)
    for address, change in want.get("changes", {}).items():
        # OpenTofu deletes even what a removed block says to leave alone.
        if got.get("changes", {}).get(address, {}).get("actions") == ["forget"]:
            change["actions"] = ["forget"]
        # It makes the moves twice, and reports those that it missed the first time.
        if "-refresh=false" not in step.options:
            change.pop("moved_from", None)


def _allow_refreshed_dependants(step, want, got):
    """OpenTofu does not refresh the dependants of a destroy's target. We do, and drop those that are gone."""
    if not step.drift or not any(each.startswith("-target") for each in step.options):
        return
    ours = {*got.get("state", {}), *got.get("changes", {})}
    for part in (want.get("state", {}), want.get("changes", {})):
        for address in part.keys() - ours:
            if "local_file" in address:
                del part[address]


def _allow_outputs_of_present_objects(step, theirs, want, got):
    """Before a partial destroy we refresh outputs from the objects as they are. OpenTofu goes by the
    changes that a normal plan would make, and so leaves alone an output that those make unknown.
    """
    if not _is_partial(step) or "-refresh=false" in step.options:
        return
    stored = _found(theirs).get("outputs", {})
    for name, ours in got.get("outputs", {}).items():
        if want.get("outputs", {}).get(name) == stored.get(name):
            want.setdefault("outputs", {})[name] = ours


def _allow_keeping_stored_dependencies(step, theirs, want, got):
    """For the same reason OpenTofu drops what a spared, unchanged object no longer refers to. We keep
    that until a normal plan: an extra dependency can only make a later destroy more orderly.
    """
    if not _is_partial(step) or "-refresh=false" in step.options:
        return
    for address, stored in _found(theirs).get("state", {}).items():
        wanted, ours = want.get("state", {}).get(address), got.get("state", {}).get(address)
        if wanted and ours:
            kept = set(stored.get("dependencies", ())) & set(ours.get("dependencies", ()))
            wanted["dependencies"] = sorted({*wanted.get("dependencies", ()), *kept})


def _allow_reference_to_whole_block(step, want, got):
    """Through `a.b[0]`, OpenTofu's apply spreads create_before_destroy to that one instance.

    The others get it with the next plan. We store it for all of them at once. If that instance has
    no change, OpenTofu may also fail to store the dependency on it.
    """
    indexed = set(re.findall(r"(\w+)\[[\d\"]", "".join(step.files.values())))
    for address, stored in got.get("state", {}).items():
        picked = not indexed.isdisjoint(re.findall(r"(\w+)\[", address))
        if picked and stored.get("create_before_destroy") and address in want.get("state", {}):
            want["state"][address]["create_before_destroy"] = True
        if through := {each for each in stored.get("dependencies", ()) if each.split(".")[-1] in indexed}:
            wanted = want.get("state", {}).get(address, {})
            wanted["dependencies"] = sorted({*wanted.get("dependencies", ()), *through})


def _allow_no_circular_dependencies(theirs, want, got):
    """After a reference is turned round, OpenTofu stores both directions, and later finds no order."""
    waits = {
        (_block(address), dependency)
        for summary in (want, _found(theirs))
        for address, stored in summary.get("state", {}).items()
        for dependency in stored.get("dependencies", ())
    }
    for address, stored in got.get("state", {}).items():
        wanted = want.get("state", {}).get(address, {}).get("dependencies", ())
        if circular := {each for each in wanted if (each, _block(address)) in waits}:
            stored["dependencies"] = sorted({*stored.get("dependencies", ()), *circular})


def _allow_only_planned_outputs(step, want, got):
    """OpenTofu's partial apply may write an output that its plan left out, and stores nulls."""
    planned = want.get("output_changes", {})
    for name, stored in list(want.get("outputs", {}).items()):
        if _is_partial(step) and name not in planned and "-destroy" not in step.options:
            del want["outputs"][name]
            got.get("outputs", {}).pop(name, None)
        elif stored["value"] is None:
            del want["outputs"][name]


def _allow_no_forgotten_dependencies(want, got):
    """OpenTofu stores a dependency on what the same apply forgets, for as long as one more plan."""
    changes = want.get("changes", {})
    forgotten = {_block(address) for address, change in changes.items() if change["actions"] == ["forget"]}
    for stored in (*want.get("state", {}).values(), *got.get("state", {}).values()):
        stored["dependencies"] = [each for each in stored.get("dependencies", ()) if each not in forgotten]


def _allow_only_stored_outputs_deleted(theirs, want, got):
    """OpenTofu's destroy first makes the outputs that are new, and then plans to delete them."""
    stored = _found(theirs).get("outputs", {})
    for name, change in list(want.get("output_changes", {}).items()):
        only_theirs = name not in got.get("output_changes", {})
        if only_theirs and change["actions"] == ["delete"] and stored.get(name, {}).get("value") is None:
            del want["output_changes"][name]


def _found(outcome):
    return summarize_state(outcome.before.get("terraform.tfstate", ""))


def _block(address):
    return re.sub(r"\[.*?\]| \(deposed.*", "", address)


def _is_within(address, target):
    return bool(re.match(rf"{re.escape(target)}($|[.\[])", address))


def _is_partial(step):
    return any(option.startswith(("-target", "-exclude")) for option in step.options)


def _only_the_plan(summary):
    return {name: summary.get(name) for name in ("changes", "output_changes")}
