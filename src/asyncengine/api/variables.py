"""The values that a workspace gives to the root module's variables."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asyncengine.config.inputs import VarArgument, VarFile, VarText, VarValue
from asyncengine.errors import ConfigurationError
from asyncengine.values.python import from_python

# Python values by name; or several such mappings and paths of variables files, of which later ones win.
Variables = Mapping[str, object] | Sequence[Mapping[str, object] | str | os.PathLike[str]]


@dataclass(frozen=True)
class Unparsed:
    """A variable's value as `-var` takes it: an expression if the variable's type is complex, else a
    string.
    """

    text: str = field(repr=False)


@dataclass(frozen=True)
class VariableValue:
    value: Any = field(repr=False)
    # `default`, `variables`, `-var`, `TF_VAR_NAME`, `input`, or the name of a file.
    origin: str
    sensitive: bool


def as_arguments(variables: Variables) -> Iterator[VarArgument]:
    if isinstance(variables, str):
        raise TypeError("variables is a mapping, or a list of mappings and paths")
    for source in [variables] if isinstance(variables, Mapping) else variables:
        if not isinstance(source, Mapping):
            yield VarFile(Path(source))
            continue
        for name, value in source.items():
            try:
                yield (
                    VarText(name, value.text)
                    if isinstance(value, Unparsed)
                    else VarValue(name, from_python(value))
                )
            except (TypeError, ValueError) as error:
                raise ConfigurationError.of(f'Invalid value for variable "{name}"', str(error)) from None
