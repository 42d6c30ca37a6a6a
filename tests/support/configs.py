"""Small configurations written on one line, and a scope to evaluate them in."""

import re
from pathlib import Path

from asyncengine.config.files import MemoryTree
from asyncengine.config.loader import load_configuration
from asyncengine.language.scope import FunctionContext
from asyncengine.values.python import from_python
from asyncengine.values.value import Value

FUNCTIONS = FunctionContext(Path("/project"), None, pure_only=True, plan_timestamp=None)


def files_of(text):
    """`;` ends a line, and `@name ` starts another file. The first is main.tf."""
    first, *others = re.split(r"@(\S+) ", text.replace(";", "\n"))
    return {"main.tf": first, **dict(zip(others[::2], others[1::2], strict=True))}


def load(text, **options):
    return load_configuration(MemoryTree(files_of(text)), **options)


def write(folder, text):
    for name, content in files_of(text).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


class Variables:
    """A scope in which only `var.NAME` exists."""

    functions = FUNCTIONS

    def __init__(self, **values):
        self.values = values

    def resolve(self, reference):
        value = self.values[reference.name]
        return value if isinstance(value, Value) else from_python(value)
