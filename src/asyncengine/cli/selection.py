"""Which workspace a folder has selected, recorded where OpenTofu records it."""

import os
from pathlib import Path

from asyncengine.errors import ConfigurationError


def _record(directory: Path) -> Path:
    return directory / (os.environ.get("TF_DATA_DIR") or ".terraform") / "environment"


def selected_workspace(directory: Path) -> str:
    if name := os.environ.get("TF_WORKSPACE"):
        return name
    try:
        return _record(directory).read_text("utf-8-sig", "replace").strip() or "default"
    except FileNotFoundError:
        return "default"


def check_selectable(name: str) -> None:
    if (forced := os.environ.get("TF_WORKSPACE")) and forced != name:
        raise ConfigurationError.of(
            f'TF_WORKSPACE selects "{forced}"', "Unset it to select another workspace."
        )


def select_workspace(directory: Path, name: str) -> None:
    record = _record(directory)
    record.parent.mkdir(parents=True, exist_ok=True)
    # A run that read a half-written record would take it for the default workspace.
    draft = record.with_name(f"environment.{os.getpid()}")
    draft.write_text(name, "utf-8")
    draft.replace(record)
