"""The provisioners by name, and the schema of the `connection` block."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Final

from asyncengine.builtin.provisioners.connection import CONNECTION_SCHEMA
from asyncengine.builtin.provisioners.local_exec import LocalExec
from asyncengine.builtin.provisioners.remote import File, RemoteExec
from asyncengine.providers.provisioner import Provisioner

__all__ = ["CONNECTION_SCHEMA", "PROVISIONERS"]

PROVISIONERS: Final[Mapping[str, Provisioner]] = MappingProxyType(
    {"local-exec": LocalExec(), "remote-exec": RemoteExec(), "file": File()}
)
