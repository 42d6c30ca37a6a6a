import re
import subprocess
import sys
from pathlib import Path

import asyncengine.testing

PAGE = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()

FIXTURES = """
import asyncio


@pytest.mark.virtual_time
async def test_provisioners_and_all_providers_are_mocked(mock_workspace, mock_provisioner, tmp_path):
    await mock_workspace('''
        resource "google_thing" "a" {
          provisioner "local-exec" { command = "touch made" }
          provisioner "remote-exec" {
            inline = ["true"]
            connection { host = "127.0.0.1" }
          }
        }
        resource "other_thing" "b" {}
    ''').apply()
    assert [bool(call.connection) for call in mock_provisioner.calls] == [False, True]
    assert not (tmp_path / "made").exists()


@pytest.mark.anyio
@pytest.mark.virtual_time
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_marker_wins_over_anyio():
    await asyncio.sleep(9999)
    assert asyncio.get_running_loop().time() == 9999
"""


def test_the_page_runs_as_a_users_project(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "conftest.py").write_text(next(each for each in blocks if "pytest_plugins" in each))
    code = "\n\n".join([*(each for each in blocks if "pytest_plugins" not in each), FIXTURES])
    (tmp_path / "test_page.py").write_text(code)
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-Werror", "-pno:hypothesispytest"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"{code.count('def test_')} passed" in run.stdout


def test_every_public_name_is_on_the_page():
    assert [name for name in asyncengine.testing.__all__ if name not in PAGE] == []


def test_the_mocks_do_not_need_pytest():
    code = "import sys, asyncengine.testing; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
