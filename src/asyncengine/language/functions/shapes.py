"""Questions about a value's shape that several families ask."""

from collections.abc import Iterable
from typing import Final

from asyncengine.language.functions.function import FunctionError
from asyncengine.values.types import STRING, ListType, MapType, ObjectType, SetType, TupleType, Type
from asyncengine.values.unify import unify
from asyncengine.values.value import Value, list_of, string

SEQUENCES: Final = (ListType, SetType, TupleType)
ORDERED: Final = (ListType, TupleType)
MAPPINGS: Final = (MapType, ObjectType)


def require_sequence(value: Value, argument: int) -> None:
    if not isinstance(value.type, SEQUENCES):
        raise FunctionError(f"a list, set or tuple is required, not {value.type}", argument)


def require_ordered(value: Value, argument: int) -> None:
    if not isinstance(value.type, ORDERED):
        advice = "; a set has no order, so convert it with tolist" if isinstance(value.type, SetType) else ""
        raise FunctionError(f"a list or tuple is required, not {value.type}{advice}", argument)


def require_mapping(value: Value, argument: int) -> None:
    if not isinstance(value.type, MAPPINGS):
        raise FunctionError(f"a map or object is required, not {value.type}", argument)


def element_type(collection: Value) -> Type:
    assert isinstance(collection.type, ListType | SetType | MapType)
    return collection.type.element


def common_type(types: Iterable[Type], subject: str, argument: int | None = None) -> Type:
    unified = unify(list(types))
    if unified is None:
        raise FunctionError(f"{subject} must all convert to one type", argument)
    return unified


def string_list(texts: Iterable[str]) -> Value:
    return list_of(STRING, map(string, texts))
