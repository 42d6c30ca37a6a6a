"""Records the expected results of cases with OpenTofu: `python -m tests.conformance.record FILE...`."""

import argparse
import os
import tempfile
from pathlib import Path

from tests.conformance.runner import expressions, scenarios
from tests.conformance.runner.engine import Engine, environment, program

RECORDERS = {".jsonl": expressions.record, ".scenario": scenarios.record}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help=".jsonl and .scenario files")
    files = parser.parse_args().files
    if others := [str(file) for file in files if file.suffix not in RECORDERS]:
        parser.error(f"neither .jsonl nor .scenario: {', '.join(others)}")
    with tempfile.TemporaryDirectory() as scratch:
        tofu = Engine(program("tofu"), environment(Path(scratch), os.environ.get("PEER_PLUGINS")))
        for file in files:
            RECORDERS[file.suffix](file, tofu)


if __name__ == "__main__":
    main()
