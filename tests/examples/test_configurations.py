import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
OURS = [sys.executable, "-m", "asyncengine"]


def copy_of(name, tmp_path):
    folder = tmp_path / name
    folder.mkdir()
    shutil.copy(ROOT / "examples" / name / "main.tf", folder)
    return folder


def run(command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_hello_applies_without_init(tmp_path):
    printed = run([*OURS, "apply", "-auto-approve", "--parallelism", "20"], copy_of("hello", tmp_path))
    assert 'summary = "12 services behind the balancer"' in printed


def test_the_certificate_applies_plans_clean_under_both_engines_and_is_destroyed(
    tmp_path, tofu, plugin_mirror
):
    folder = copy_of("certificate", tmp_path)
    run([*OURS, "init", f"-plugin-dir={plugin_mirror}"], folder)
    run([*OURS, "apply", "-auto-approve"], folder)
    assert (folder / "out/server.crt").read_text().startswith("-----BEGIN CERTIFICATE-----")
    for engine in (OURS, [tofu]):
        run([*engine, "plan", "-detailed-exitcode"], folder)
    run([*OURS, "destroy", "-auto-approve"], folder)
    assert os.listdir(folder / "out") == []
    assert json.loads((folder / "terraform.tfstate").read_text())["resources"] == []


def test_a_built_wheel_holds_every_file_of_the_package_and_runs(tmp_path):
    run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], ROOT)
    [wheel] = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")

    def files(package):
        return {
            each.relative_to(package)
            for each in package.rglob("*")
            if each.is_file() and each.suffix != ".pyc"
        }

    assert files(tmp_path / "site/asyncengine") == files(ROOT / "src/asyncengine")
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    assert "14 added" in run([*OURS, "apply", "-auto-approve"], copy_of("hello", tmp_path), env=env)
