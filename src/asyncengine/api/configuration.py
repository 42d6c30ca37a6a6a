"""A configuration that is parsed once, for any number of workspaces."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from asyncengine.config import configuration as loaded
from asyncengine.config.files import DiskTree, FileTree, MemoryTree
from asyncengine.config.loader import Locator, load_configuration
from asyncengine.config.static import StaticInputs


class Configuration:
    """Read when a workspace first needs it, and never again: later edits to the files are not seen."""

    def __init__(self, files: FileTree, directory: Path | None) -> None:
        self._files = files
        self._directory = directory
        self._parsed: loaded.Configuration | None = None
        self._lock = threading.Lock()

    @classmethod
    def from_folder(cls, directory: str | os.PathLike[str]) -> Self:
        path = Path(directory).absolute()
        return cls(DiskTree(path), path)

    @classmethod
    def from_strings(
        cls, files: Mapping[str, str], *, directory: str | os.PathLike[str] | None = None
    ) -> Self:
        """`files` maps paths such as `main.tf` or `network/main.tf` to text.

        `directory` is the base of `file()`, where plugins are installed and run, and the home of a local
        state. Without it that is the current folder, and each workspace must be given a backend.
        """
        return cls(MemoryTree(files), None if directory is None else Path(directory).absolute())

    def _parse(self, locate: Locator, static: StaticInputs) -> loaded.Configuration:
        """Blocks. A module source that uses a variable makes the result one workspace's own."""
        with self._lock:
            if self._parsed:
                return self._parsed
            parsed = load_configuration(self._files, locate=locate, static=static)
            if not static.consulted:
                self._parsed = parsed
            return parsed
