"""Colours, and text made safe to send to a terminal."""

import re
from typing import Final

BOLD: Final = "1"
DIM: Final = "2"
RED: Final = "31"
GREEN: Final = "32"
YELLOW: Final = "33"
CYAN: Final = "36"
UNDERLINE: Final = "4"

_BEYOND_PLAIN_ASCII = re.compile(r"[^\t\x20-\x7e]")
_SHORT_ESCAPES: Final = {"\n": "\\n", "\r": "\\r"}


def paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color and text else text


def printable(text: str) -> str:
    """One line in which every control or invisible character, but for tabs, is spelled out."""
    return text if text.isprintable() else _BEYOND_PLAIN_ASCII.sub(_spelled, text)


def quoted(text: str) -> str:
    if '"' in text or "\\" in text:
        text = text.replace("\\", "\\\\").replace('"', '\\"')
    if not text.isprintable():
        text = printable(text).replace("\t", "\\t")
    return f'"{text}"'


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _spelled(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable():
        return character
    code = ord(character)
    return _SHORT_ESCAPES.get(character) or (f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}")
