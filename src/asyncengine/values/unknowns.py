"""What can be said of a value before it is known."""

import unicodedata
from typing import Final

from asyncengine.values.sets import has_known_length
from asyncengine.values.types import DYNAMIC, NUMBER, STRING, CollectionType, ListType, MapType, SetType, Type
from asyncengine.values.value import UNKNOWN_VALUE, Number, Unknown, Value, mapping, sequence, unknown

_MAX_PREFIX: Final = 128
# Nothing that follows one of these merges with it into another character.
_DELIMITERS: Final = frozenset("-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'")
# A longer list of known length stays one unknown, so that a bound alone cannot exhaust memory.
_MAX_SPELLED_OUT: Final = 1_000_000


def refined(type: Type, facts: Unknown) -> Value:
    """An unknown with these facts; or a known value, when they leave only one number or one length."""
    if type is DYNAMIC:
        return UNKNOWN_VALUE
    if facts.not_null:
        if type is NUMBER and facts.minimum is not None and facts.minimum == facts.maximum:
            return Value(NUMBER, facts.minimum)
        length = facts.min_length
        if isinstance(type, CollectionType) and length == facts.max_length:
            if length == 0:
                return mapping(type, {}) if isinstance(type, MapType) else sequence(type, ())
            if length <= (_MAX_SPELLED_OUT if isinstance(type, ListType) else isinstance(type, SetType)):
                return sequence(type, [unknown(type.element)] * length)
    return unknown(type, facts)


def safe_prefix(text: str) -> str:
    """As much of the text as will still begin the string, once more is appended and it is normalized."""
    text = text[:_MAX_PREFIX]
    if not text or text[-1] in _DELIMITERS:
        return text
    end = len(text) - 1
    while end and unicodedata.category(text[end]).startswith("M"):
        end -= 1
    return text[:end]


def is_never_null(value: Value) -> bool:
    data = value.data
    return data.not_null if type(data) is Unknown else data is not None


def length_bounds(value: Value) -> tuple[int, int | None]:
    """The fewest and most elements that a collection, which is not null, may turn out to have."""
    data = value.data
    if type(data) is Unknown:
        return data.min_length, data.max_length
    return len(data) if has_known_length(value) else 1, len(data)


def number_bounds(value: Value) -> tuple[Number | None, Number | None]:
    data = value.data
    return (data.minimum, data.maximum) if type(data) is Unknown else (data, data)


def rules_out(facts: Unknown, known: Value) -> bool:
    """Whether an unknown with these facts, and of the same type, cannot turn out to be this value."""
    data = known.data
    if data is None:
        return facts.not_null
    if known.type is STRING:
        return not data.startswith(facts.prefix)
    if known.type is NUMBER:
        too_small = facts.minimum is not None and data < facts.minimum
        return bool(too_small or (facts.maximum is not None and data > facts.maximum))
    if isinstance(known.type, CollectionType):
        fewest, _ = length_bounds(known)
        return len(data) < facts.min_length or (facts.max_length is not None and fewest > facts.max_length)
    return False
