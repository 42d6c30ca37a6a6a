"""Seeded random types and values, and a way to evaluate expression text."""

from pathlib import Path

from asyncengine.diagnostics import SourceFile
from asyncengine.language.expression import compile_expression
from asyncengine.language.scope import FunctionContext
from asyncengine.syntax.api import parse_expression
from asyncengine.values.numbers import parse_number
from asyncengine.values.sets import set_of
from asyncengine.values.types import BOOL, NUMBER, STRING, ListType, MapType, ObjectType, SetType, TupleType
from asyncengine.values.value import (
    SENSITIVE,
    boolean,
    list_of,
    map_of,
    null,
    number,
    object_of,
    string,
    tuple_of,
    unknown,
)

TEXTS = ["", "a", "b", "10", "é", "😀", 'q"\\\n', "\x00", "value", "type"]
NUMERALS = ["0", "-1", "7", "0.1", "-2.5", "1e-30", "1e40", "9223372036854775808", "0." + "3" * 60]


def random_type(rng, depth=3):
    choice = rng.randrange(8 if depth else 3)
    if choice < 3:
        return (STRING, NUMBER, BOOL)[choice]
    if choice < 6:
        return (ListType, SetType, MapType)[choice - 3](random_type(rng, depth - 1))
    parts = [random_type(rng, depth - 1) for _ in range(rng.randrange(4))]
    return TupleType(tuple(parts)) if choice == 6 else ObjectType(dict(zip("cab", parts, strict=False)))


def random_value(rng, kind, *, unknowns=False, marks=False):
    def inner(each):
        return random_value(rng, each, unknowns=unknowns, marks=marks)

    if rng.random() < 0.1:
        value = null(kind)
    elif unknowns and rng.random() < 0.15:
        value = unknown(kind)
    elif kind is STRING:
        value = string(rng.choice(TEXTS))
    elif kind is NUMBER:
        value = number(parse_number(rng.choice(NUMERALS)))
    elif kind is BOOL:
        value = boolean(rng.random() < 0.5)
    elif isinstance(kind, TupleType):
        value = tuple_of(map(inner, kind.elements))
    elif isinstance(kind, ObjectType):
        value = object_of({name: inner(each) for name, each in kind.attributes.items()})
    elif isinstance(kind, MapType):
        value = map_of(
            kind.element, {key: inner(kind.element) for key in rng.sample(TEXTS, rng.randrange(4))}
        )
    else:
        build = set_of if isinstance(kind, SetType) else list_of
        value = build(kind.element, [inner(kind.element) for _ in range(rng.randrange(4))])
    return value.marked(SENSITIVE) if marks and rng.random() < 0.2 else value


class VariableScope:
    """Gives `var.NAME` from a dict, and passes provider function calls to `provider`."""

    functions = FunctionContext(Path(), None, pure_only=True, plan_timestamp=None)

    def __init__(self, variables=(), provider=None):
        self.variables = dict(variables)
        self.call_provider = provider

    def resolve(self, reference):
        return self.variables[reference.name]


def parse(text):
    return parse_expression(SourceFile("main.tf", text))


def evaluate(text, /, **variables):
    return compile_expression(parse(text)).evaluate(VariableScope(variables))
