"""Sets. Their order shows in `for` expressions, dynamic blocks and `tolist`, so it is OpenTofu's."""

from collections.abc import Iterable
from decimal import Context, Decimal
from typing import Any, Final

from asyncengine.values.marks import unmarked
from asyncengine.values.types import NUMBER, STRING, MapType, ObjectType, Primitive, SetType, TupleType, Type
from asyncengine.values.value import ALL_MARKS, HOLDS_UNKNOWN, Number, Unknown, Value

_ESCAPES: Final = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))
_NUMBER_DIGITS: Final = 10


def set_of(element: Type, items: Iterable[Value]) -> Value:
    """Drops repeats, orders the rest (unknowns, then null, last), and moves their marks to the set."""
    deep = 0
    known: dict[Any, Value] = {}
    pending: list[Value] = []
    nulls: list[Value] = []
    for position, item in enumerate(items):
        deep |= item.deep
        item = unmarked(item)
        if item.data is None:
            nulls = [item]
        elif type(item.data) is Unknown:
            pending.append(item)
        elif type(item.type) is Primitive:
            known[item.data] = item
        else:
            numbers: list[Number] = []
            # Two elements that hold unknowns may turn out to differ, so both stay.
            known[_sort_text(item, numbers), tuple(numbers), position if item.deep else 0] = item
    ordered = (*[known[key] for key in sorted(known)], *pending, *nulls)
    return Value(SetType(element), ordered, deep & ALL_MARKS, deep)


def has_known_length(value: Value) -> bool:
    """False for an unknown, and for a set whose unknown elements may turn out equal to others."""
    if type(value.data) is Unknown:
        return False
    return not (value.deep & HOLDS_UNKNOWN and isinstance(value.type, SetType) and len(value.data) > 1)


def _sort_text(value: Value, numbers: list[Number]) -> str:
    """Structures sort by this text. It abbreviates numbers, so `numbers` collects them in full."""
    data, kind = value.data, value.type
    if data is None:
        return "~"
    if type(data) is Unknown:
        return "?"
    if kind is STRING:
        return _quoted(data)
    if kind is NUMBER:
        numbers.append(data)
        return _abbreviated(data)
    if type(data) is bool:
        return "T" if data else "F"
    if isinstance(kind, MapType):
        pairs = [f"{_quoted(name)}:{_sort_text(data[name], numbers)};" for name in sorted(data)]
        return "{" + "".join(pairs) + "}"
    items = [data[name] for name in sorted(data)] if isinstance(kind, ObjectType) else data
    inside = "".join([_sort_text(item, numbers) + ";" for item in items])
    return f"<{inside}>" if isinstance(kind, ObjectType | TupleType) else f"[{inside}]"


def _quoted(text: str) -> str:
    if text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return "\\" + _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _abbreviated(amount: Number) -> str:
    """As `%.10g` would write it."""
    if isinstance(amount, int) and abs(amount) < 10**_NUMBER_DIGITS:
        return str(amount)
    short = Context(prec=_NUMBER_DIGITS).normalize(Decimal(amount))
    if short.is_infinite():
        return "+Inf" if short > 0 else "-Inf"
    if -4 <= short.adjusted() < _NUMBER_DIGITS:
        return format(short, "f")
    return f"{format(short, 'e').partition('e')[0]}e{short.adjusted():+03d}"
