"""Values as plain Python data, for embedders and for providers written in Python."""

from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any, Final, Self

from asyncengine.values.convert import ConversionError, convert
from asyncengine.values.numbers import checked
from asyncengine.values.types import DYNAMIC, NUMBER, SetType
from asyncengine.values.value import (
    MAX_DEPTH,
    NULL,
    UNKNOWN_VALUE,
    Unknown,
    Value,
    boolean,
    normalized,
    object_of,
    string,
    tuple_of,
)


class UnknownType:
    """The type of `UNKNOWN`, which stands for a value that only the apply will give."""

    __slots__ = ()

    def __new__(cls) -> Self:
        return UNKNOWN  # type: ignore[return-value]

    def __repr__(self) -> str:
        return "UNKNOWN"

    def __reduce__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final[UnknownType] = object.__new__(UnknownType)


def to_python(value: Value) -> Any:
    """A set becomes a list. A fraction is a float, or a Decimal where a float would lose digits."""
    data = value.data
    kind = type(data)
    if kind is dict:
        return {name: to_python(data[name]) for name in sorted(data)}
    if kind is tuple:
        return [to_python(item) for item in data]
    if kind is Decimal:
        nearest = float(data)
        return nearest if Decimal(repr(nearest)) == data else data
    return UNKNOWN if kind is Unknown else data


def from_python(data: object) -> Value:
    """Raises TypeError for what the language cannot hold."""
    return _from_python(data, 0)


def _from_python(data: object, depth: int) -> Value:
    if isinstance(data, str):
        # For a member of a str enum this gives the value, which `str()` may not.
        return string(str.__str__(data))
    if data is None:
        return NULL
    if isinstance(data, bool):
        return boolean(data)
    if isinstance(data, int | float | Decimal):
        try:
            return Value(NUMBER, checked(data))
        except ValueError as error:
            raise TypeError(f"this {type(data).__name__} cannot be used: {error}") from None
    if data is UNKNOWN:
        return UNKNOWN_VALUE
    if isinstance(data, Value):
        return data
    if depth >= MAX_DEPTH:
        raise TypeError(f"the data holds itself, or is nested more than {MAX_DEPTH} levels deep")
    return _from_container(data, depth + 1)


def _from_container(data: object, depth: int) -> Value:
    if isinstance(data, Mapping):
        if not all(isinstance(name, str) for name in data):
            raise TypeError("the keys of a mapping must be strings")
        return object_of({normalized(str.__str__(k)): _from_python(v, depth) for k, v in data.items()})
    if not isinstance(data, list | tuple | Set):
        raise TypeError(
            f"a {type(data).__name__} cannot be used: give None, a bool, a number, a string, "
            "or a list, set or dict of those"
        )
    items = tuple_of([_from_python(item, depth) for item in data])
    try:
        return convert(items, SetType(DYNAMIC)) if isinstance(data, Set) else items
    except ConversionError as error:
        raise TypeError(str(error)) from None
