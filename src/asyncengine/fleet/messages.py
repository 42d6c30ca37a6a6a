"""All that passes through Temporal, and so stays in its history: ids, addresses, counts and phases.

Runs in flight outlive an upgrade, so a new field needs a default, and none may be renamed.
"""

from dataclasses import dataclass, field
from typing import Final, Literal

from asyncengine.fleet.status import Phase

Mode = Literal["normal", "destroy"]

RUN: Final = "asyncengine.run"
QUEUE: Final = "asyncengine.queue"
BATCH: Final = "asyncengine.batch"
ADVANCE: Final = "advance"
WIND_UP: Final = "wind_up"
RECORD: Final = "record"
ENQUEUE: Final = "enqueue"
WITHDRAW: Final = "withdraw"


@dataclass(frozen=True)
class Options:
    mode: Mode
    auto_approve: bool
    approval_seconds: float
    heartbeat_seconds: float


@dataclass(frozen=True)
class Order:
    run: str
    workspace: str
    options: Options
    batch: str | None = None


@dataclass(frozen=True)
class Member:
    run: str
    workspace: str
    after: list[int]  # positions in the batch


@dataclass(frozen=True)
class BatchOrder:
    members: list[Member]
    options: Options
    max_runs: int


@dataclass(frozen=True)
class Step:
    """Asks a worker to take a run as far as it can go without a person."""

    order: Order
    number: int
    approved: str | None = None  # a plan
    decisions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    phase: Phase
    plan: str | None = None
    in_doubt: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Change:
    """Of the phase that the database shows for some runs."""

    runs: list[str]
    outcome: Outcome
