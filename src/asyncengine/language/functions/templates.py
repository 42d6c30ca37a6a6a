"""`templatefile` and `templatestring`."""

from dataclasses import replace
from functools import lru_cache
from typing import Final

from asyncengine.diagnostics import SourceFile
from asyncengine.errors import ConfigurationError
from asyncengine.language.expression import DetachedScope, Expression, compile_template
from asyncengine.language.functions.files import read_text
from asyncengine.language.functions.function import ANY_MARKED, TEXT, FunctionError, LimitError, builtin
from asyncengine.language.functions.shapes import require_mapping
from asyncengine.language.scope import EvaluationError, FunctionContext
from asyncengine.syntax.api import parse_template
from asyncengine.values.marks import unmarked
from asyncengine.values.types import DYNAMIC
from asyncengine.values.value import Value

MAX_TEMPLATE_DEPTH: Final = 32


def is_identifier(name: str) -> bool:
    return not name.startswith("-") and name.replace("-", "_").isidentifier()


@lru_cache(maxsize=64)
def _compile(source: SourceFile, names: frozenset[str]) -> Expression:
    try:
        return compile_template(parse_template(source), names)
    except ConfigurationError as error:
        raise FunctionError("the template is not valid", 0, detail=str(error)) from None


def _render(context: FunctionContext, source: SourceFile, variables: Value) -> Value:
    require_mapping(variables, 1)
    for name in variables.data:
        if not is_identifier(name):
            raise FunctionError("a variable's name must be an identifier", 1, detail=f'"{name}"')
    if context.template_depth >= MAX_TEMPLATE_DEPTH:
        raise LimitError(f"templates are nested deeper than the limit of {MAX_TEMPLATE_DEPTH}")
    template = _compile(source, frozenset(variables.data))
    scope = DetachedScope(replace(context, template_depth=context.template_depth + 1))
    try:
        return template.evaluate(scope, unmarked(variables).data).marked(variables.deep_marks)
    except ConfigurationError as error:
        raise _failure(error, is_secret=bool(variables.deep_marks)) from None


def _failure(error: ConfigurationError, *, is_secret: bool) -> FunctionError:
    # The template saw its variables without their marks, so its messages may quote them.
    first = error.diagnostics[0]
    detail = f"{first.range}: {first.summary} (a variable is sensitive)" if is_secret else str(first)
    if isinstance(error, EvaluationError):
        return FunctionError("the template failed", 0, detail=detail)
    return LimitError("the template went past a limit", 0, detail=detail)


@builtin(TEXT, ANY_MARKED, returns=DYNAMIC, nullable=True, contextual=True)
def templatefile(context: FunctionContext, path: str, variables: Value) -> Value:
    return _render(context, SourceFile(path, read_text(context, path).removeprefix("\ufeff")), variables)


@builtin(TEXT, ANY_MARKED, returns=DYNAMIC, nullable=True, contextual=True)
def templatestring(context: FunctionContext, text: str, variables: Value) -> Value:
    return _render(context, SourceFile("<template>", text.removeprefix("\ufeff")), variables)
