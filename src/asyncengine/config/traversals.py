"""Addresses, keywords and lists that are written like expressions but never evaluated."""

import json
from collections.abc import Sequence

from asyncengine.addresses import Mode, Resource
from asyncengine.config.problems import Problems
from asyncengine.diagnostics import SourceFile
from asyncengine.errors import ConfigurationError
from asyncengine.syntax.api import as_static, parse_expression
from asyncengine.syntax.nodes import Attribute, GetAttribute, Index, Literal, Name, Node, TupleLiteral
from asyncengine.values.types import BOOL, NUMBER, STRING
from asyncengine.values.value import Key

# An attribute's name, or the expression between square brackets.
Step = str | Node


def steps_of(node: Node) -> list[Step]:
    """The steps of `a.b[c].d`; none if the node is any other kind of expression."""
    steps: list[Step] = []
    while isinstance(node, GetAttribute | Index):
        steps.append(node.name if isinstance(node, GetAttribute) else node.key)
        node = node.source
    if isinstance(node, Literal) and (node.value.is_null or node.value.type is BOOL):
        # Here a keyword is a name like any other: there is a provider called null.
        return [json.dumps(node.value.data), *reversed(steps)]
    return [node.name, *reversed(steps)] if isinstance(node, Name) else []


def fixed_step(step: Step) -> str | int | None:
    """The step as part of a path; None if it has to be evaluated."""
    if isinstance(step, str):
        return step
    if isinstance(step, Literal):
        if step.value.type is STRING and isinstance(step.value.data, str):
            return Key(step.value.data)
        if step.value.type is NUMBER and isinstance(step.value.data, int):
            return step.value.data
    return None


def split_resource(steps: Sequence[Step]) -> tuple[Resource, Sequence[Step]] | None:
    """The resource that the steps start with, and the steps after it."""
    mode = Mode.MANAGED
    if steps and steps[0] in ("data", "ephemeral"):
        mode, steps = Mode(str(steps[0])), steps[1:]
    elif len(steps) > 2 and steps[0] == "resource":
        steps = steps[1:]
    match steps:
        case [str(type), str(name), *rest]:
            return Resource(mode, type, name), rest
    return None


def text_of(node: Node) -> str | None:
    return node.value.data if isinstance(node, Literal) and isinstance(node.value.data, str) else None


def inside_quotes(node: Node) -> Node:
    """The expression that a plain string spells, or else the node itself. Its ranges are of no use."""
    text = text_of(node)
    if text is None:
        return node
    try:
        return parse_expression(SourceFile("quoted reference", text))
    except ConfigurationError:
        return node


def unquoted(node: Node, problems: Problems) -> Node:
    """Accepts the quotes that references and keywords needed in early versions of the language."""
    inner = inside_quotes(node)
    if inner is not node:
        problems.warn("Quotes are deprecated here", f"Write {text_of(node)} without them.", node.range)
    return inner


def static_list(attribute: Attribute) -> tuple[Node, ...]:
    node = as_static(attribute)
    if not isinstance(node, TupleLiteral):
        detail = f'"{attribute.name}" must be a list written out in square brackets.'
        raise ConfigurationError.of(f"Invalid {attribute.name}", detail, node.range)
    return node.items


def keyword(attribute: Attribute, choices: Sequence[str], problems: Problems) -> str:
    node = unquoted(as_static(attribute), problems)
    if not isinstance(node, Name) or node.name not in choices:
        detail = f'"{attribute.name}" must be the keyword {" or ".join(choices)}.'
        raise ConfigurationError.of(f"Invalid {attribute.name}", detail, attribute.expression.range)
    return node.name
