"""Where states are kept. Pass one of these as a workspace's `backend`."""

from asyncengine.backends.http import HttpBackend
from asyncengine.backends.local import LocalBackend
from asyncengine.backends.memory import MemoryBackend
from asyncengine.backends.postgres import PostgresBackend
from asyncengine.backends.s3 import S3Backend
from asyncengine.backends.store import Backend

__all__ = ["Backend", "HttpBackend", "LocalBackend", "MemoryBackend", "PostgresBackend", "S3Backend"]
