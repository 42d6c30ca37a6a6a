"""The language counts characters as a reader would: by grapheme cluster."""

from collections.abc import Sequence


def graphemes(text: str) -> Sequence[str]:
    if text.isascii() and "\r\n" not in text:
        return text
    import regex

    return regex.findall(r"\X", text)


def stable_prefix(text: str) -> str:
    """The part of `text` that nothing appended to it could alter by combining with it."""
    if not text or text[-1] in "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'":
        return text
    return "".join(graphemes(text)[:-1])
