"""What hooks are told, and what a run streams. No event holds a sensitive value."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from asyncengine.diagnostics import Diagnostic
from asyncengine.hooks.change import Change

if TYPE_CHECKING:
    from asyncengine.api.plan import Plan
    from asyncengine.api.run import Run
    from asyncengine.api.workspace import Workspace


@dataclass(frozen=True)
class Event:
    kind: str  # the name of the `Hook` method that receives it
    workspace: "Workspace" = field(repr=False)
    run: "Run[Any]" = field(repr=False)


@dataclass(frozen=True)
class ResourceEvent(Event):
    """`errors` says why a step failed; each `post_` event comes whether it did or not."""

    address: str
    errors: tuple[Diagnostic, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class ChangeEvent(ResourceEvent):
    """Around an apply, a replacement is two changes: a delete and a create."""

    change: Change


@dataclass(frozen=True)
class ProvisionerEvent(ResourceEvent):
    provisioner: str
    line: str = ""


@dataclass(frozen=True)
class PlanEvent(Event):
    plan: "Plan"


@dataclass(frozen=True)
class InstallEvent(Event):
    """`init` at work on a provider or module. A download counts its bytes."""

    subject: str
    message: str
    received: int | None = None
    total: int | None = None
