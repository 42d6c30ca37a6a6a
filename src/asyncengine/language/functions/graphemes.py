"""The language counts characters as a reader would: by grapheme cluster."""

from collections.abc import Sequence

from asyncengine.language.blocking import about_to_import


def graphemes(text: str) -> Sequence[str]:
    if text.isascii() and "\r\n" not in text:
        return text
    about_to_import("regex")
    import regex

    # OpenTofu counts by Unicode 15.0, in which a virama does not yet join two consonants into one cluster.
    pieces = regex.split(r"(?<=[\p{GCB=Extend}\p{GCB=ZWJ}])(?=\p{Lo})(?=\p{GCB=Other})", text)
    return [cluster for piece in pieces for cluster in regex.findall(r"\X", piece)]
