"""The command line: it parses, prompts, prints and handles signals, and leaves the rest to the library."""

import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Until a command has an engine to stop, there is nothing to save.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        from asyncengine.cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Stopped.")
