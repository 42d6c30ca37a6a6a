"""Between the engine's values and the Python values that an annotation promises.

Decoding never refuses, so that whatever a state holds can still be read and deleted. Encoding never
raises: it notes what is wrong and keeps what it can, because by then the real object exists.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from typing import Any

from asyncengine.sdk.errors import NotKnown
from asyncengine.values.convert import convert
from asyncengine.values.equality import same
from asyncengine.values.json_codec import dumps, from_json, to_json, to_plain_json
from asyncengine.values.numbers import checked
from asyncengine.values.python import from_python, to_python
from asyncengine.values.sets import set_of
from asyncengine.values.types import (
    BOOL,
    DYNAMIC,
    NUMBER,
    STRING,
    ListType,
    MapType,
    ObjectType,
    SetType,
    Type,
    has_dynamic,
)
from asyncengine.values.value import (
    UNKNOWN_VALUE,
    Unknown,
    Value,
    boolean,
    mapping,
    normalized,
    null,
    object_of,
    sequence,
    string,
    tuple_of,
)


@dataclass(slots=True)
class Encoding:
    """One object on its way to the engine. Only a plan may leave attributes unset."""

    planning: bool = False
    problems: list[str] = field(default_factory=list)


class Codec(ABC):
    type: Type
    expected: str  # in Python's words
    nullable = False

    @property
    def constraint(self) -> Type:
        """The type, with the attributes that may be left out."""
        return self.type

    def decode(self, value: Value) -> Any:
        if value.data is None:
            return None
        if type(value.data) is Unknown:
            raise NotKnown
        return self._decode(value)

    def encode(self, data: object, like: Value, out: Encoding, place: str) -> Value:
        """`like` is the value that was there before. It is kept if `data` is just how Python shows it."""
        if data is None:
            if like.data is None:
                return like
            if self.nullable:
                return null(self.type)
        elif (value := self._encode(data, like, out, place)) is not None:
            return value
        found = "None" if data is None else f"this {type(data).__name__}"
        out.problems.append(f"{place} needs {self.expected}, and {found} does not fit.")
        return self._salvage(data, like)

    def objection(self, value: Value) -> str | None:
        """What the annotation asks of a known value beyond its type. Elements are checked apart."""
        return None

    def adapt(self, stored: Any) -> Any:
        """JSON from the state, with the attributes that the classes have today."""
        return stored

    @abstractmethod
    def _decode(self, value: Value) -> Any: ...

    @abstractmethod
    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        """None if the data does not fit."""

    def _salvage(self, data: object, like: Value) -> Value:
        with suppress(TypeError, ValueError):
            if data is not None and self.type in (STRING, NUMBER, BOOL):
                return _storable(convert(from_python(data), self.type))
        return like if like.is_wholly_known else null(self.type)


class Text(Codec):
    type = STRING
    expected = "a str"

    def _decode(self, value: Value) -> Any:
        return value.data

    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        if data is like.data:
            return like
        return string(str.__str__(data)) if isinstance(data, str) else None

    def _salvage(self, data: object, like: Value) -> Value:
        # An id that was left as a UUID or a Path must not be lost. Other objects' text could be anything.
        if type(data).__module__.partition(".")[0] in ("uuid", "pathlib", "ipaddress"):
            return string(str(data))
        return super()._salvage(data.decode(errors="replace") if isinstance(data, bytes) else data, like)


class Flag(Codec):
    type = BOOL
    expected = "a bool"

    def _decode(self, value: Value) -> Any:
        return value.data

    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        return boolean(data) if isinstance(data, bool) else None


class Amount(Codec):
    type = NUMBER

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self.expected = "an int" if kind is int else f"a finite {kind.__name__}"

    def objection(self, value: Value) -> str | None:
        if self._kind is int:
            return None if isinstance(value.data, int) else "It must be a whole number."
        finite = (
            math.isfinite(self._decode(value)) if self._kind is float else Decimal(value.data).is_finite()
        )
        return None if finite else "The number is too large."

    def _decode(self, value: Value) -> Any:
        if self._kind is int:
            return value.data
        return Decimal(value.data) if self._kind is Decimal else float(Decimal(value.data))

    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        if isinstance(data, bool) or not isinstance(data, int | float | Decimal):
            return None
        if isinstance(data, Decimal) and not data.is_finite():
            return None
        if like.type is NUMBER and like.data is not None and like.is_known and self._decode(like) == data:
            return like
        try:
            value = Value(NUMBER, checked(data))
        except ValueError:
            return None
        return None if self.objection(value) else value


class Choice(Codec):
    """A `Literal` or an enum."""

    def __init__(self, type: Type, choices: Mapping[Any, object]) -> None:
        self.type = type
        self._choices = choices
        self.expected = "one of " + ", ".join(map(dumps, choices))

    def objection(self, value: Value) -> str | None:
        return None if value.data in self._choices else f"It must be {self.expected}."

    def _decode(self, value: Value) -> Any:
        return self._choices.get(value.data, value.data)

    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        plain = data.value if isinstance(data, Enum) else data
        if not isinstance(plain, str | int) or not (plain in self._choices or plain == like.data):
            return None
        value = from_python(plain)
        return value if value.type is self.type else None


class Anything(Codec):
    """`Any`, also inside lists and dicts, whose elements may then differ in type."""

    type = DYNAMIC
    expected = "plain data, as JSON could hold it"

    def __init__(self, containers: tuple[Any, ...] = ()) -> None:
        self.containers = containers  # `list` or `dict`, outermost first
        self.nullable = not containers

    def objection(self, value: Value) -> str | None:
        level = [value]
        for container in self.containers:
            known = [each.data for each in level if each.is_known]
            if not all(type(data) is (dict if container is dict else tuple) for data in known):
                kinds = ["map" if each is dict else "list" for each in self.containers]
                return f"It must be a {' of '.join(kinds)}."
            level = [item for data in known for item in (data.values() if container is dict else data)]
        return None

    def _decode(self, value: Value) -> Any:
        if not value.is_wholly_known:
            raise NotKnown
        return to_python(value)

    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        try:
            value = _storable(from_python(data))
        except (TypeError, ValueError):
            return None
        if like.is_wholly_known and same(value, from_python(to_python(like))):
            return like
        return None if self.objection(value) else value


class Collection(Codec):
    """`kind` is `list`, `set`, `frozenset` or `dict`."""

    def __init__(self, kind: Any, element: Codec) -> None:
        self.kind = kind
        self.element = element
        self.is_set = kind in (set, frozenset)
        self.expected = "a dict with str keys" if kind is dict else f"a {kind.__name__}"
        self.type = DYNAMIC if has_dynamic(element.type) else self._wrap(element.type)

    @property
    def constraint(self) -> Type:
        return self._wrap(self.element.constraint)

    def adapt(self, stored: Any) -> Any:
        if self.type is DYNAMIC:
            return self._adapt_typed(from_json(stored, DYNAMIC))
        if self.kind is dict and isinstance(stored, dict):
            return {key: self.element.adapt(item) for key, item in stored.items()}
        return [self.element.adapt(item) for item in stored] if isinstance(stored, list) else stored

    def of(self, items: list[Value]) -> Value:
        if self.is_set:
            return set_of(self.element.type, items)
        return tuple_of(items) if self.type is DYNAMIC else sequence(self.type, items)

    def _adapt_typed(self, stored: Value) -> Any:
        """Blocks that hold `Any` are stored along with their type, which is that of their day."""
        element = self.element

        def adapted(item: Value) -> Value:
            return from_json(element.adapt(_as_stored(item, element.type)), element.type)

        if stored.is_null:
            return None
        if self.kind is dict and isinstance(stored.data, dict):
            return to_json(object_of({key: adapted(item) for key, item in stored.data.items()}), DYNAMIC)
        if self.kind is list and isinstance(stored.data, tuple):
            return to_json(tuple_of(map(adapted, stored.data)), DYNAMIC)
        raise ValueError(f"{self.expected} is required")

    def _wrap(self, element: Type) -> Type:
        return (
            SetType(element) if self.is_set else MapType(element) if self.kind is dict else ListType(element)
        )

    def _decode(self, value: Value) -> Any:
        decode = self.element.decode
        if self.kind is dict:
            return {key: decode(value.data[key]) for key in sorted(value.data)}
        if self.is_set and not value.is_wholly_known:
            raise NotKnown
        return self.kind(map(decode, value.data))

    def _encode(self, data: object, like: Value, out: Encoding, place: str) -> Value | None:
        encode = self.element.encode
        if self.kind is dict:
            if not (isinstance(data, Mapping) and all(isinstance(key, str) for key in data)):
                return None
            entries = {
                normalized(str.__str__(key)): encode(item, part_of(like, key), out, place)
                for key, item in data.items()
            }
            return object_of(entries) if self.type is DYNAMIC else mapping(self.type, entries)
        if self.is_set and isinstance(data, Set | list | tuple):
            if like.is_wholly_known and self.decode(like) == data:
                return like
            return self.of([encode(item, UNKNOWN_VALUE, out, place) for item in data])
        if not isinstance(data, list | tuple):
            return None
        return self.of([encode(item, part_of(like, index), out, place) for index, item in enumerate(data)])


def part_of(value: Value, step: str | int) -> Value:
    """UNKNOWN_VALUE if there is no such part."""
    data = value.data
    part: Value = UNKNOWN_VALUE
    if type(data) is dict:
        part = data.get(step, part)
    elif type(data) is tuple and isinstance(step, int) and step < len(data):
        part = data[step]
    return part


def _as_stored(value: Value, wanted: Type) -> Any:
    """As `to_json`, for a value that may have other attributes than are wanted."""
    if isinstance(wanted, ObjectType) and type(value.data) is dict:
        shared = wanted.attributes.keys() & value.data.keys()
        return {name: _as_stored(value.data[name], wanted.attributes[name]) for name in shared}
    return to_json(value, DYNAMIC if wanted is DYNAMIC else value.type)


def _storable(value: Value) -> Value:
    """Raises ValueError for what a state cannot hold: an unknown, or an infinity."""
    to_plain_json(value)
    return value
