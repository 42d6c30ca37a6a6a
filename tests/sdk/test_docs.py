import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual_is_one_program_that_runs_and_is_strictly_typed(tmp_path):
    page = (ROOT / "docs/python-providers.md").read_text()
    script = tmp_path / "manual.py"
    script.write_text("\n\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert printed == re.search(r"print\(.*\)  # (.*\n)", page)[1]

    # Under --strict an ignore that is not needed is an error too, so these lines prove the types.
    with script.open("a") as file:
        file.write(
            "def misuse(context: Context[Acme]) -> None:\n"
            "    context.provider.regoin  # type: ignore[attr-defined]\n"
            "    ScriptAction()  # type: ignore[call-arg]\n"
            "    Redis(name=1)  # type: ignore[arg-type]\n"
            "    Engine(providers={'a/a': Redis})  # type: ignore[dict-item]\n"
        )
    examples = [ROOT / "examples" / name for name in ("redis_provider", "ordered_blocks", "http_provider")]
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", script, *examples]
    checked = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stdout
