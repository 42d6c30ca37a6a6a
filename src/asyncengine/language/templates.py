"""Joining the parts of a string template."""

from collections.abc import Iterable
from itertools import repeat

from asyncengine.diagnostics import SourceRange
from asyncengine.language.evaluator import Bindings, Compiler, Evaluator, Failure, require
from asyncengine.language.scope import Scope
from asyncengine.syntax.nodes import Template, TemplateFor
from asyncengine.values.types import STRING
from asyncengine.values.unknowns import safe_prefix
from asyncengine.values.value import NOT_NULL, Unknown, Value, normalized, string, unknown


def compile_parts(node: Template, compiler: Compiler) -> Evaluator:
    parts = [compiler.compile(part) for part in node.parts]
    ranges = [part.range for part in node.parts]

    def evaluate(scope: Scope, bindings: Bindings) -> Value:
        try:
            return _join([part(scope, bindings) for part in parts], ranges)
        except Failure as failure:
            failure.leaving(unknown(STRING, NOT_NULL))
            raise

    return evaluate


def compile_loop(node: TemplateFor, compiler: Compiler) -> Evaluator:
    loop = compiler.compile(node.loop)

    def evaluate(scope: Scope, bindings: Bindings) -> Value:
        try:
            rounds = loop(scope, bindings)
            joined = _join(rounds.data, repeat(node.range)) if rounds.is_known else unknown(STRING, NOT_NULL)
        except Failure as failure:
            failure.leaving(unknown(STRING, NOT_NULL))
            raise
        return joined.marked(rounds.marks)

    return evaluate


def _join(parts: Iterable[Value], ranges: Iterable[SourceRange]) -> Value:
    """With an unknown part the result is unknown, but the text before that part is its prefix."""
    pieces = []
    marks = 0
    known = True
    for part, range in zip(parts, ranges, strict=False):
        marks |= part.marks
        if type(part.data) is Unknown:
            known = False
            continue
        if type(part.data) is not str:
            part = require(part, STRING, "Invalid template value", "A value in a template", range)
        if known:
            pieces.append(part.data)
    text = "".join(pieces)
    result = string(text) if known else unknown(STRING, Unknown(True, safe_prefix(normalized(text))))
    return result.marked(marks) if marks else result
