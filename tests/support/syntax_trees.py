"""Syntax trees as short text, for tests to compare."""

from dataclasses import fields

from asyncengine.diagnostics import SourceFile
from asyncengine.syntax.api import parse_file
from asyncengine.syntax.nodes import Literal, Name, Node, SplatItem


def parse(text, name="main.tf"):
    return parse_file(SourceFile(name, text))


def expression(text):
    return parse(f"x = {text}\n").attributes()["x"].expression


def shape(node):
    match node:
        case Literal():
            return repr(node.value.data)
        case Name():
            return node.name
        case SplatItem():
            return "@"
        case Node():
            parts = [
                getattr(node, each.name) for each in fields(node) if each.name not in ("range", "unique_keys")
            ]
            return f"{type(node).__name__}({' '.join(map(shape, parts))})"
        case tuple():
            return f"[{' '.join(map(shape, node))}]"
    return str(node)


def text_of(range):
    return range.file.text[range.start : range.end]
