"""Runs our command line without paying for its imports each time.

A server imports the engine and warms the parser once, then forks for each command. The child has
its own folder, environment and standard streams, as a fresh process would.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

TIMEOUT_S = 120
STREAMS = ("stdin", "stdout", "stderr")
# Only imported: gRPC does not survive a fork once it has started.
PRELOADED = ("api", "cli", "language", "operations", "views", "plans", "install")


class CommandServer:
    """A context manager that runs one command at a time."""

    def __enter__(self):
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        return self

    def __exit__(self, *exception):
        self._process.__exit__(*exception)

    def run(self, args, *, cwd, env=None, input=""):
        """Like `subprocess.run(["asyncengine", *args], capture_output=True, text=True, ...)`."""
        args = [str(each) for each in args]
        with self._lock, tempfile.TemporaryDirectory() as streams:
            Path(streams, "stdin").write_text(input, "utf-8")
            request = {
                "args": args,
                "cwd": os.path.abspath(cwd),
                "env": dict(os.environ if env is None else env),
                "streams": streams,
            }
            print(json.dumps(request), file=self._process.stdin, flush=True)
            code = self._process.stdout.readline()
            if not code:
                raise RuntimeError("the command server has ended")
            printed = [Path(streams, name).read_text("utf-8") for name in STREAMS[1:]]
        return subprocess.CompletedProcess(["asyncengine", *args], int(code), *printed)


def _warm():
    for name in PRELOADED:
        package = importlib.import_module(f"asyncengine.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    importlib.import_module("anyio._backends._asyncio")
    from asyncengine.syntax.api import decode_source, parse_file

    parse_file(decode_source("warm.tf", b'locals { a = "${1}" }\n'))
    gc.freeze()


def _run_command(request):
    for descriptor, name in enumerate(STREAMS):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND if descriptor else os.O_RDONLY
        os.dup2(os.open(Path(request["streams"], name), flags), descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = ["asyncengine", *request["args"]]
    signal.alarm(TIMEOUT_S)
    try:
        importlib.import_module("asyncengine.cli").main()
    except SystemExit as exit:
        if not isinstance(exit.code, str):
            return exit.code
        print(exit.code, file=sys.stderr)
        return 1


def _be_child(request):
    code = 1
    try:
        code = int(_run_command(request) or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _serve():
    _warm()
    # Requests are read through a stream of their own, so that a child finds sys.stdin untouched.
    for line in os.fdopen(os.dup(0)):
        if not (child := os.fork()):
            _be_child(json.loads(line))
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    _serve()
