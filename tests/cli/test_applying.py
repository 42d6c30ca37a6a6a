import json
import subprocess

import pytest

ONE = 'resource "terraform_data" "a" {}\n'
FAILING = """
    resource "terraform_data" "good" {}
    resource "terraform_data" "bad" {
      input = terraform_data.good.id
      provisioner "local-exec" { command = "exit 3" }
    }
    resource "terraform_data" "after" { input = terraform_data.bad.id }
"""


@pytest.mark.parametrize(
    ("flags", "typed", "env"),
    [
        ([], "", {}),
        ([], "y\n", {}),
        ([], "YES\n", {}),
        ([], "yes please\n", {}),
        (["-input=false"], "yes\n", {}),
        (["-json"], "yes\n", {}),
        ([], "yes\n", {"TF_INPUT": "0"}),
    ],
)
def test_only_yes_approves(folder, flags, typed, env):
    folder.write(ONE)
    folder.run("apply", *flags, input=typed, status=1, **env)
    assert json.loads(folder.run("show", "-json").stdout) == {"format_version": "1.0"}


def test_answers_come_from_a_pipe_and_scripts_find_their_lines(folder):
    folder.write(ONE + 'variable "v" { description = "A word" }\noutput "v" { value = var.v }')
    text = folder.run("apply", input="wörd\r\nyes\r\n").stdout
    assert "A word" in text
    assert "\nApply complete! Resources: 1 added, 0 changed, 0 destroyed.\n" in text
    assert text.endswith('v = "wörd"\n')
    assert "\x1b" not in text
    assert "0 added" in folder.run("apply", "-input=false", "-var=v=wörd").stdout
    assert "Destroy complete! Resources: 1 destroyed." in folder.run("destroy", input="x\nyes").stdout


def test_a_failed_apply_lists_what_became_of_each_change(folder):
    folder.write(FAILING)
    summary = folder.events("apply", "-auto-approve", status=1)[-1]
    assert summary["type"] == "apply_summary"
    assert summary["summary"] == {
        "applied": ["terraform_data.good"],
        "failed": ["terraform_data.bad"],
        "skipped": ["terraform_data.after"],
        "in_doubt": [],
        "stopped": False,
    }
    done = folder.run("apply", "-auto-approve", "--fail-fast", status=1)
    assert "failed:   terraform_data.bad\n  skipped:  terraform_data.after" in done.stderr
    assert "Apply complete" not in done.stdout


def test_each_round_of_a_converging_apply_is_approved(folder):
    folder.write(ONE + 'resource "terraform_data" "b" { count = length(terraform_data.a.id) > 0 ? 2 : 0 }')
    folder.run("apply", "--converge", input="yes\nno\n", status=1)
    assert folder.addresses() == ["terraform_data.a"]
    folder.run("destroy", "-auto-approve")
    assert "3 added" in folder.run("apply", "--converge", input="yes\nyes\n").stdout


def test_secrets_are_printed_only_on_request(folder):
    folder.write('output "s" {\n value = "hunter2"\n sensitive = true\n}')
    assert "hunter2" not in folder.run("plan").stdout
    assert "hunter2" in folder.run("plan", "-show-sensitive").stdout
    for words in ("apply -auto-approve -json", "apply", "refresh", "output", "show"):
        assert "hunter2" not in folder.run(*words.split()).stdout
        assert "hunter2" in folder.run(*words.split(), "-show-sensitive").stdout


def test_targets_from_a_file_and_quieter_output(folder):
    folder.write(ONE + 'resource "terraform_data" "b" {}')
    folder.write("\ufeff# only this\r\n\r\n  terraform_data.b\r\n", "targets")
    done = folder.run("apply", "-auto-approve", "-target-file=targets", "-concise", "-compact-warnings")
    assert folder.addresses() == ["terraform_data.b"]
    assert "Creating" not in done.stdout
    assert [line.split(":")[0] for line in done.stderr.splitlines()] == ["Warning"]


def test_a_saved_plan_refuses_options_that_it_would_not_obey(folder):
    folder.write(ONE)
    folder.run("plan", "-out=saved")
    for flag in ("-destroy", "-target=terraform_data.b", "-refresh=false", "--converge"):
        assert "saved plan" in folder.run("apply", flag, "saved", status=1).stderr
    folder.run("apply", "-refresh=true", "saved")


def test_a_replacement_is_not_announced_with_the_old_id(folder):
    folder.write(ONE)
    folder.run("apply", "-auto-approve")
    events = folder.events("apply", "-auto-approve", "-replace=terraform_data.a")
    starts = [each["hook"] for each in events if each["type"] == "apply_start"]
    assert [(each["action"], "id_value" in each) for each in starts] == [("delete", True), ("create", False)]


def shape(value):
    return {name: shape(each) for name, each in value.items()} if isinstance(value, dict) else type(value)


def test_events_have_the_order_and_fields_of_opentofu(folder, tofu):
    folder.write("""
        resource "terraform_data" "a" {
          provisioner "local-exec" { command = "echo hello" }
        }
        output "id" { value = terraform_data.a.id }
    """)
    words = ["apply", "-auto-approve", "-json", "-state=theirs.tfstate"]
    printed = subprocess.run([tofu, *words], cwd=folder.path, env=folder.env, capture_output=True, check=True)
    theirs = [json.loads(line) for line in printed.stdout.splitlines()]
    assert list(map(shape, folder.events("apply", "-auto-approve"))) == list(map(shape, theirs))
