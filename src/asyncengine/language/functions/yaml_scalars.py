"""What a YAML scalar means to OpenTofu: YAML 1.2's numbers, with 1.1's booleans and timestamps."""

import re
from decimal import Decimal
from typing import Final

from asyncengine.language.functions.encodings import from_base64
from asyncengine.language.functions.function import FunctionError
from asyncengine.language.functions.times import moment_of
from asyncengine.values.convert import convert
from asyncengine.values.numbers import checked, parse_number
from asyncengine.values.types import STRING
from asyncengine.values.value import FALSE, NULL, TRUE, Value, number, string

TAG_PREFIX: Final = "tag:yaml.org,2002:"
_WORDS: Final = {
    spelling: value
    for words, value in (
        ("y Y yes Yes YES true True TRUE on On ON", TRUE),
        ("n N no No NO false False FALSE off Off OFF", FALSE),
        ("~ null Null NULL", NULL),
        (".inf .Inf .INF +.inf +.Inf +.INF", number(Decimal("Infinity"))),
        ("-.inf -.Inf -.INF", number(Decimal("-Infinity"))),
    )
    for spelling in words.split()
}
_KINDS: Final = ("", "str", "binary", "timestamp", "bool", "int", "float", "null")
_DECIMAL: Final = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_OTHER_BASE: Final = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_TAGGED_BASE: Final = re.compile(r"[-+]?(?:0b[01]+|0o[0-7]+|0x[0-9a-fA-F]+)")
_TIMESTAMP: Final = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?(Z|([-+])(\d\d):(\d\d))?)?",
    re.ASCII,
)


def resolve_scalar(text: str, tag: str | None, style: str | None) -> Value:
    """Raises ValueError for a scalar that has no value in the language."""
    kind = (tag or "").removeprefix(TAG_PREFIX)
    if kind not in _KINDS or (kind and kind == tag):
        raise ValueError(f'the tag "{tag}" is not supported')
    if kind == "binary":
        try:
            from_base64(text)
        except FunctionError:
            raise ValueError("a !!binary value must be Base64") from None
        return string(text)
    if kind == "str" or style in ("'", '"'):
        return string(text)
    if kind == "null":
        return NULL
    value = _plain(text, kind)
    # A block is read like a plain scalar first, so `|-` and `0x10` give "16".
    return convert(value, STRING) if style and not kind else value


def _plain(text: str, kind: str) -> Value:
    if kind in ("", "timestamp") and (time := _timestamp(text)):
        return string(time)
    if kind in ("int", "float"):
        text = text.replace("_", "")
        if _TAGGED_BASE.fullmatch(text):
            return number(checked(int(text, 0)))
    value = _untagged(text)
    if kind and value.type is STRING:
        raise ValueError(f"the value does not fit the tag !!{kind}")
    return value


def _untagged(text: str) -> Value:
    if not text:
        return NULL
    if text in _WORDS:
        return _WORDS[text]
    if text in (".nan", ".NaN", ".NAN"):
        raise ValueError("the language has no NaN")
    if _OTHER_BASE.fullmatch(text):
        if int(text, 0) >= 2**64:
            raise ValueError("an octal or hexadecimal number must fit in 64 bits; quote it if it is text")
        return number(int(text, 0))
    return number(parse_number(text)) if _DECIMAL.fullmatch(text) else string(text)


def _timestamp(text: str) -> str | None:
    match = _TIMESTAMP.fullmatch(text)
    # A time after a T needs a zone, and one after a space may not have one.
    if match is None or (match[4] in ("T", "t")) != bool(match[8]):
        return None
    year, month, day, hour, minute, second, hours, minutes = (
        int(part or 0) for part in match.group(1, 2, 3, 5, 6, 7, 10, 11)
    )
    if hours > 24 or minutes > 60:
        return None
    offset = (hours * 60 + minutes) * (-1 if match[9] == "-" else 1)
    try:
        return str(moment_of(year, month, day, (hour, minute, second), offset))
    except ValueError:
        return None
