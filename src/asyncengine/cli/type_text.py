"""A type as the console's `type()` prints it."""

from textwrap import indent

from asyncengine.values.types import CollectionType, ListType, ObjectType, SetType, TupleType, Type
from asyncengine.views.terminal import printable


def render_type(type: Type) -> str:
    if isinstance(type, ObjectType):
        items = [f"{printable(name)}: {render_type(each)}" for name, each in sorted(type.attributes.items())]
        return f"object({{{_lines(items)}}})"
    if isinstance(type, TupleType):
        return f"tuple([{_lines([render_type(each) for each in type.elements])}])"
    if isinstance(type, CollectionType):
        kind = "list" if isinstance(type, ListType) else "set" if isinstance(type, SetType) else "map"
        element = render_type(type.element)
        return f"{kind}({_lines([element]) if isinstance(type.element, ObjectType | TupleType) else element})"
    return str(type)


def _lines(items: list[str]) -> str:
    return "\n" + indent("".join(f"{each},\n" for each in items), "    ") if items else ""
