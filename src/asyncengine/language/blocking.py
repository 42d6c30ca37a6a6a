"""Lets a synchronous expression say that it is about to block, so that it can be moved to a thread."""

import sys
from contextvars import ContextVar
from typing import Final

# Set around an evaluation by a caller that is on the event loop, and catches `WouldBlock`.
MUST_NOT_BLOCK: Final = ContextVar("must_not_block", default=False)


class WouldBlock(Exception):
    """Unwinds an evaluation, past `try` and `can`. It is then made again from the start, in a thread."""


def about_to_block() -> None:
    """Call it before touching a file, or computing for more than a moment."""
    if MUST_NOT_BLOCK.get():
        raise WouldBlock


def about_to_import(module: str) -> None:
    if module not in sys.modules:
        about_to_block()
