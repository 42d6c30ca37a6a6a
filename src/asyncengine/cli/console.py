"""The conversation of `console`."""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

from anyio import to_thread

from asyncengine.api.tools import Evaluate
from asyncengine.cli.invocation import Invocation
from asyncengine.cli.terminal import STDIN, STDOUT, modes_restored
from asyncengine.cli.type_text import render_type
from asyncengine.diagnostics import SourceFile
from asyncengine.errors import AsyncEngineError
from asyncengine.syntax.api import parse_expression
from asyncengine.syntax.nodes import Call
from asyncengine.views.value_text import render_value

ReadLine = Callable[[str], Awaitable[str | None]]
_HELP = (
    "Type an expression to see its value, or type(EXPRESSION) to see its type. "
    'It goes on while a bracket is open. "exit" or Ctrl-D leaves.'
)
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|#.*|//.*')


async def converse(cli: Invocation, evaluate: Evaluate) -> None:
    """At a terminal an error is shown and the talk goes on. From a pipe it is the end."""
    if not (os.isatty(STDIN) and os.isatty(STDOUT)):
        while (text := await _entry(lambda _: cli.terminal.read_line())) is not None:
            await _answer(cli, evaluate, text)
        return
    with suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` its editing keys and history)
    with modes_restored():
        while True:
            await to_thread.run_sync(cli.terminal.flush)
            if (text := await _entry(_typed_line)) is None:
                return
            try:
                await _answer(cli, evaluate, text)
            except AsyncEngineError as error:
                cli.view.diagnostics(error.diagnostics, again=True)


async def _answer(cli: Invocation, evaluate: Evaluate, text: str) -> None:
    if text == "help":
        cli.view.say(_HELP)
    elif argument := await to_thread.run_sync(_type_argument, text):
        cli.write(render_type((await evaluate(argument)).type) + "\n")
    elif text:
        cli.write(render_value(await evaluate(text)) + "\n")


def _type_argument(text: str) -> str | None:
    """`type(...)` exists only here, and only around a whole entry."""
    node = parse_expression(SourceFile("<expression>", text)) if text.startswith("type") else None
    if isinstance(node, Call) and (node.name, len(node.arguments), node.expand_last) == ("type", 1, False):
        return f"({text[node.arguments[0].range.start : node.arguments[0].range.end]}\n)"
    return None


async def _entry(read_line: ReadLine) -> str | None:
    """None when it is time to leave."""
    text = await read_line("> ")
    while text is not None and _is_open(text) and (more := await read_line(". ")) is not None:
        text += "\n" + more
    return None if text is None or text.strip() == "exit" else text.strip()


def _is_open(text: str) -> bool:
    code = _STRING_OR_COMMENT.sub("", text)
    return sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))


async def _typed_line(prompt: str) -> str | None:
    """`input` cannot be cancelled, so it gets a thread that the process does not wait for."""
    line: Future[str | None] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            line.set_result(input(prompt))
        except (EOFError, OSError, UnicodeError):
            line.set_result(None)

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)
