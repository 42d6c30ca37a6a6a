"""Delivers a run's events to its hooks."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from asyncengine.diagnostics import Diagnostic
from asyncengine.graph.stop import StopContext
from asyncengine.hooks.events import Event
from asyncengine.hooks.hook import Halt, Hook

_KINDS = tuple(name for name in vars(Hook) if not name.startswith("_"))


class Notifier:
    def __init__(
        self,
        hooks: Iterable[Hook],
        stop: StopContext,
        origin: tuple[Any, Any],
        stream: Callable[[Event], None] | None = None,
    ) -> None:
        """`origin` is the workspace and the run, as events name them."""
        self._stop = stop
        self._origin = origin
        self._stream = stream
        self.halts: list[Diagnostic] = []
        self._listeners: dict[str, list[Callable[[Event], Awaitable[None]]]] = {}
        for hook in hooks:
            for kind in _KINDS:
                method = getattr(hook, kind)
                if getattr(method, "__func__", None) is not getattr(Hook, kind):
                    self._listeners.setdefault(kind, []).append(method)

    def wants(self, kind: str) -> bool:
        return self._stream is not None or kind in self._listeners

    async def send(self, kind: str, event_type: type[Event], *fields: Any, **more: Any) -> None:
        """Never raises for a hook, but requests a stop: check that before starting a step."""
        if not self.wants(kind):
            return
        event = event_type(kind, *self._origin, *fields, **more)
        if self._stream is not None:
            self._stream(event)
        for listener in self._listeners.get(kind, ()):
            try:
                await listener(event)
            except Halt as halt:
                self._halt("Halted by a hook", str(halt), event)
            except Exception as error:
                self._halt("A hook failed", f"{kind} raised {type(error).__name__}: {error}", event)

    def _halt(self, summary: str, detail: str, event: Event) -> None:
        self.halts.append(Diagnostic(summary, detail, address=getattr(event, "address", None)))
        self._stop.request()
