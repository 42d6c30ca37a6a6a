"""Checks `loadtest -replay` against real applies of time_sleep resources.

It traces one apply, predicts the time at other settings, and then applies at those. It exits with 1 if a
prediction is off by more than 10%. Run it where `asyncengine init` can install hashicorp/time:

    eval "$(scripts/peers)"; .venv/bin/python scripts/check_prediction.py
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIZE = 40
RECORDED_AT = 10
PREDICTED_AT = (2, 4, 25)
TOLERANCE = 0.10


def configuration() -> str:
    chance, blocks = random.Random(1), []
    for number in range(SIZE):
        earlier = chance.sample(range(number), min(number, chance.randint(0, 2)))
        blocks.append(
            f'resource "time_sleep" "s{number}" {{\n'
            f'  create_duration = "{chance.randint(300, 1500)}ms"\n'
            f"  depends_on      = [{', '.join(f'time_sleep.s{each}' for each in earlier)}]\n"
            "}\n"
        )
    return "".join(blocks)


def run(folder: str, *words: str) -> str:
    command = [sys.executable, "-m", "asyncengine", f"-chdir={folder}", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def applied_seconds(folder: str, parallelism: int) -> float:
    """Each apply has a state of its own, so that it creates everything."""
    trace, state = f"{parallelism}.json", f"{parallelism}.tfstate"
    run(folder, "apply", "-auto-approve", f"-parallelism={parallelism}", f"-trace={trace}", f"-state={state}")
    return json.loads(run(folder, "report", trace, "-json"))["seconds"]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.tf").write_text(configuration())
        run(folder, "init")
        print(f"Recorded at parallelism {RECORDED_AT}: {applied_seconds(folder, RECORDED_AT):.2f} s")
        settings = ",".join(map(str, PREDICTED_AT))
        sweep = run(folder, "loadtest", f"-replay={RECORDED_AT}.json", f"-parallelism={settings}", "-json")
        errors = []
        for each in json.loads(sweep)["runs"]:
            predicted, real = each["seconds"], applied_seconds(folder, each["parallelism"])
            errors.append(predicted / real - 1)
            print(
                f"At {each['parallelism']}: predicted {predicted:.2f} s, real {real:.2f} s, {errors[-1]:+.1%}"
            )
    return int(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
