"""Reading a provisioner's arguments."""

from typing import Any

from asyncengine.values.value import Value


def given(config: Value) -> dict[str, Any]:
    """The arguments that are set, as plain Python. Null elements count as left out too."""
    return {name: _plain(value) for name, value in config.data.items() if not value.is_null}


def _plain(value: Value) -> Any:
    if isinstance(value.data, tuple):
        return [each.data for each in value.data if not each.is_null]
    return given(value) if isinstance(value.data, dict) else value.data
