"""Refuses a wrong argument at the call, since in the middle of a run it would fail late, or not at all."""

import inspect
import re
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Any, TypeVar

from asyncengine.diagnostics import did_you_mean
from asyncengine.errors import ConfigurationError
from asyncengine.hooks.hook import Hook
from asyncengine.hooks.input import Input
from asyncengine.hooks.notifier import KINDS, overridden_kinds

T = TypeVar("T")

_LIKELY_GUESSES = r"(pre|post)_(plan|create|update|delete|destroy|state_update)"


def require(name: str, given: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(given, kind):
        raise TypeError(f"{name} takes {wanted}, not {_described(given)}")


def each_a(name: str, given: Iterable[T], kind: type | UnionType, wanted: str) -> tuple[T, ...]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{name} takes a list of {wanted}, not {_described(given)}")
    items = tuple(given)
    for item in items:
        require(name, item, kind, wanted)
    return items


def check_seconds(name: str, given: float) -> None:
    require(name, given, int | float, "a number of seconds")
    if not given >= 0:
        raise ConfigurationError.of(f"Invalid {name}", f"It must be at least 0, not {given}.")


def check_options(method: str, given: Mapping[str, object], known: Iterable[str]) -> None:
    for name in given.keys() - known:
        hint = ' Write mode="destroy".' if name == "destroy" else did_you_mean(name, known)
        raise TypeError(f'{method} has no option "{name}".{hint}')


def checked_input(input: Input | None) -> Input | None:
    require("input", input, Input | None, "an instance of an Input subclass")
    if input is not None:
        _check_method(input, "ask", "question")
    return input


def checked_hooks(given: Iterable[Hook]) -> tuple[Hook, ...]:
    hooks = each_a("hooks", given, Hook, "instances of Hook subclasses")
    for hook in hooks:
        overridden = overridden_kinds(hook)
        for name in overridden:
            _check_method(hook, name, "event")
        _refuse_misspelling(type(hook), overridden)
    return hooks


def _check_method(owner: object, name: str, parameter: str) -> None:
    method: Any = getattr(owner, name)
    # Only what a class statement defines is sure to be wrong: any other callable may give an awaitable.
    if not inspect.ismethod(method) or hasattr(method, "__wrapped__"):
        return
    try:
        inspect.signature(method).bind(parameter)
        fits = inspect.iscoroutinefunction(method) or method.__name__ != name
    except TypeError:
        fits = False
    if not fits:
        raise TypeError(f"{type(owner).__name__}.{name} must be `async def {name}(self, {parameter})`")


def _refuse_misspelling(cls: type[Hook], overridden: list[str]) -> None:
    """A guard under a wrong name would never run, and so let everything through."""
    missing = [name for name in KINDS if name not in overridden]
    for name, member in (each for base in cls.__mro__ for each in vars(base).items()):
        if name.startswith("_") or name in KINDS or not inspect.iscoroutinefunction(member):
            continue
        meant = re.sub(r"^on_", "", name).replace("before_", "pre_").replace("after_", "post_")
        if re.fullmatch(_LIKELY_GUESSES, meant) or _is_close(meant, missing):
            raise TypeError(
                f"{cls.__name__}.{name} is no hook, so it would never be called. The hooks are "
                f"{', '.join(KINDS)}. Start a helper's name with an underscore"
            )


def _is_close(name: str, known: list[str]) -> bool:
    # Most helpers are ruled out by their first letters, which spares importing difflib.
    if not (known := [each for each in known if each[:2] == name[:2]]):
        return False
    from difflib import get_close_matches

    return bool(get_close_matches(name, known, cutoff=0.9))


def _described(given: object) -> str:
    return f"the class {given.__name__}" if isinstance(given, type) else f"this {type(given).__name__}"
