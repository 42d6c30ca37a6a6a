"""Traces written out by a test."""

from asyncengine import Trace, TraceStep


def step(address, *running, ready=0, action="create", outcome="applied", retries=0, critical=False):
    return TraceStep(
        address=address,
        action=action,
        type="a",
        provider="registry.opentofu.org/acme/a",
        outcome=outcome,
        ready=ready,
        running=running,
        retries=retries,
        critical=critical,
    )


def small_trace():
    return Trace(
        parallelism=2,
        steps=(
            step("a.network", (0, 40), critical=True),
            step("a.bucket", (0, 10), (20, 30), retries=1),
            step("a.old", (30, 50), action="delete", outcome="failed"),
            step("a.database", (40, 100), ready=40, critical=True),
        ),
    )


def wide_trace(size, parallelism, seconds=10):
    starts = (index // parallelism * seconds for index in range(size))
    steps = (step(f"a.b[{i}]", (start, start + seconds), critical=not i) for i, start in enumerate(starts))
    return Trace(parallelism=parallelism, steps=tuple(steps))
