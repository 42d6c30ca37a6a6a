"""Calls built-in functions with plain Python values."""

from pathlib import Path

from asyncengine.language.functions.registry import lookup
from asyncengine.language.scope import FunctionContext
from asyncengine.values.python import from_python, to_python
from asyncengine.values.value import Value


def call_for_value(name, *arguments, directory=Path(), home=None, pure_only=False, plan_timestamp=None):
    values = [each if isinstance(each, Value) else from_python(each) for each in arguments]
    return lookup(name).call(values, FunctionContext(directory, home, pure_only, plan_timestamp))


def call(name, *arguments, **context):
    return to_python(call_for_value(name, *arguments, **context))
