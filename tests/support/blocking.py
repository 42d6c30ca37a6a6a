"""Blockbuster for use in pytest's own process.

To watch reads, writes and locks it patches built-in types through ctypes, and leaves its wrappers in them.
The interpreter's shutdown can then crash, so here `open` is watched in their place.
"""

import builtins
import io
from contextlib import contextmanager

from blockbuster import BlockBuster, BlockBusterFunction

IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
# Imports and tracebacks may read files, as blockbuster itself allows.
ALLOWED = [("<frozen importlib._bootstrap>", {"_find_and_load"}), ("linecache.py", {"updatecache"})]


def is_descriptor(file, *_, **__):
    return isinstance(file, int)


@contextmanager
def blockbuster_ctx(scanned_modules=None):
    watcher = BlockBuster(scanned_modules)
    for name, function in list(watcher.functions.items()):
        if getattr(function.module, "__flags__", 0) & IMMUTABLE_TYPE:
            del watcher.functions[name]
    for module in builtins, io:
        watcher.functions[f"{module.__name__}.open"] = BlockBusterFunction(
            module,
            "open",
            scanned_modules=scanned_modules,
            can_block_functions=list(ALLOWED),
            can_block_predicate=is_descriptor,
        )
    watcher.activate()
    try:
        yield watcher
    finally:
        watcher.deactivate()
