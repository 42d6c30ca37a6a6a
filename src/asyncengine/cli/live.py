"""A few lines at the foot of a terminal that are redrawn, while ordinary output scrolls above them."""

import io
from collections import deque
from collections.abc import Sequence
from typing import IO, cast

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from asyncengine.cli.terminal import Terminal
from asyncengine.views.terminal import printable

MAX_ROWS = 12
BAR_WIDTH = 24


class _Screen(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal

    def write(self, text: str) -> int:
        self._terminal.send(text)
        return len(text)


class LiveDisplay:
    def __init__(self, terminal: Terminal, *, color: bool) -> None:
        self._terminal = terminal
        screen = cast(IO[str], _Screen(terminal))
        self._console = Console(file=screen, force_terminal=True, color_system="auto" if color else None)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._waiting = terminal.diverted = deque[str]()
        self._live.start()
        self._console.show_cursor()  # A kill would leave it hidden.

    def draw(self, rows: Sequence[tuple[str, str]], title: str = "", fraction: float = 0) -> None:
        """Each row is a name and its status."""
        parts: list[RenderableType] = []
        if title:
            heading = Table.grid(padding=(0, 1))
            bar = ProgressBar(1, fraction, BAR_WIDTH, complete_style="green")
            heading.add_row(Text(title, "bold", no_wrap=True), bar)
            parts += [Text(), heading]
        room = max(1, min(MAX_ROWS, self._console.height - 5))
        parts += [self._row(name, status) for name, status in rows[:room]]
        if len(rows) > room:
            parts.append(Text(f"  ... and {len(rows) - room} more", "dim"))
        self._live.update(Group(*parts))
        if lines := self._take_waiting():
            self._console.print(Segments([Segment(lines)]), crop=False)
        self._live.refresh()

    def close(self) -> None:
        self._live.update(Group())
        self._live.stop()
        self._terminal.diverted = None
        self._terminal.send(self._take_waiting())

    def _take_waiting(self) -> str:
        return "".join([self._waiting.popleft() for _ in range(len(self._waiting))])

    def _row(self, name: str, status: str) -> Text:
        text = Text(f"  {printable(name)}", no_wrap=True)
        text.truncate(max(10, self._console.width - len(status) - 3), overflow="ellipsis")
        return text.append(f"  {status}", "cyan")
