"""What a plugin prints: logged if the user asks, and remembered for a crash report."""

import re
import threading
from collections import deque

from asyncengine.logs import Log

_REPORT_LINES = 40
_LINE_BYTES = 64 * 1024
_REPORT_WIDTH = 500
_PANIC = (b"panic: ", b"fatal error: ")
# Providers log requests and configurations, so their log lines stay out of error messages.
_LOG_LINE = re.compile(rb'\{.*"@level"|.{0,40}\[(TRACE|DEBUG|INFO|WARN|ERROR)\]')

_log = Log("asyncengine.plugins")


class PluginOutput:
    """Fed from the plugin's own thread and from the event loop."""

    def __init__(self, provider: str, *, logged: bool) -> None:
        self._provider = provider
        self._logged = logged
        self._lock = threading.Lock()
        self._unfinished: dict[str, bytes] = {}
        self._tail: deque[bytes] = deque(maxlen=_REPORT_LINES)
        # Go prints the cause first and then many stacks, which would push it out of the tail.
        self._panic: list[bytes] = []

    def feed(self, stream: str, data: bytes) -> None:
        """Empty data ends the stream."""
        with self._lock:
            *lines, rest = (self._unfinished.pop(stream, b"") + data).split(b"\n")
            if data:
                self._unfinished[stream] = rest[:_LINE_BYTES]
            elif rest:
                lines.append(rest)
            for line in lines:
                self._take(line)

    def report(self) -> str:
        with self._lock:
            return b"\n".join(self._panic or self._tail).decode(errors="replace").strip()

    def _take(self, line: bytes) -> None:
        if self._logged:
            _log.debug("plugin output", provider=self._provider, line=line.decode(errors="replace"))
        if line.startswith(_PANIC):
            self._panic = [line[:_REPORT_WIDTH]]
        elif not _LOG_LINE.match(line):
            self._tail.append(line[:_REPORT_WIDTH])
            if 0 < len(self._panic) < _REPORT_LINES:
                self._panic.append(line[:_REPORT_WIDTH])
