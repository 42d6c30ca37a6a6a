"""Variables, input and the environment."""

import asyncio

import pytest

from asyncengine import ConfigurationError, Input, PlanError, Question, StoppedError, Unparsed
from asyncengine.backends import MemoryBackend
from tests.support.embedding import Answers, configuration

pytestmark = pytest.mark.anyio

ASKING = """
variable "size" {
  type        = list(number)
  description = "How large"
}
variable "key" { sensitive = true }
variable "optional" { default = 1 }
output "size" { value = var.size }
"""
VAULT = 'resource "vault_item" "a" {}'


async def test_each_variable_knows_its_origin(engine, tmp_path):
    names = ["default", "env", "tfvars", "auto", "file", "python", "unparsed", "asked"]
    blocks = [f'variable "{name}" {{ default = "" }}' for name in names[:-1]]
    (tmp_path / "main.tf").write_text("\n".join([*blocks, 'variable "asked" {}']))
    # Each source also sets the variables of the stronger ones.
    for start, name in enumerate(["terraform.tfvars", "a.auto.tfvars", "extra.tfvars"], 2):
        (tmp_path / name).write_text("\n".join(f'{each} = "{names[start]}"' for each in names[start:-1]))
    workspace = engine.workspace(
        tmp_path,
        env={f"TF_VAR_{name}": "env" for name in names[1:-1]},
        variables=[tmp_path / "extra.tfvars", {"python": "python", "unparsed": Unparsed("unparsed")}],
        input=Answers({"var.asked": "asked"}),
    )
    assert {name: (each.value, each.origin) for name, each in (await workspace.variables()).items()} == {
        "default": ("", "default"),
        "env": ("env", "TF_VAR_env"),
        "tfvars": ("tfvars", "terraform.tfvars"),
        "auto": ("auto", "a.auto.tfvars"),
        "file": ("file", str(tmp_path / "extra.tfvars")),
        "python": ("python", "variables"),
        "unparsed": ("unparsed", "-var"),
        "asked": ("asked", "input"),
    }


async def test_a_string_is_data_unless_it_is_unparsed(workspace):
    given = {"size": Unparsed("[1, 2]"), "key": "${upper(1)}"}
    found = await workspace(ASKING, variables=given).variables()
    assert (found["size"].value, found["key"].value, found["key"].sensitive) == ([1, 2], "${upper(1)}", True)
    for wrong in {"size": "[1, 2]"}, {"size": object()}, {"szie": 1}:
        with pytest.raises(ConfigurationError, match=next(iter(wrong))):
            await workspace(ASKING, variables=given | wrong).plan()


async def test_missing_variables_are_asked_for_once(workspace):
    answers = Answers({"var.size": "[3]", "var.key": "k"})
    asking = workspace(ASKING, input=answers)
    await asking.plan()
    assert (await asking.apply()).outputs == {"size": [3]}
    assert answers.questions == [Question("var.key", secret=True), Question("var.size", "How large")]


async def test_a_wrong_answer_is_asked_for_again(workspace):
    answers = Answers({"var.size": "oops(", "var.key": "k"})
    asking = workspace(ASKING, input=answers)
    with pytest.raises(ConfigurationError):
        await asking.plan()
    answers.answers["var.size"] = "[1]"
    assert (await asking.plan()).outputs["size"].after == [1]


async def test_an_answer_that_fails_its_validation_is_asked_for_again(workspace):
    text = 'variable "n" {\nvalidation {\ncondition = var.n == "good"\nerror_message = "Bad."\n}\n}'
    answers = Answers({"var.n": "bad"})
    asking = workspace(text, input=answers)
    with pytest.raises(PlanError, match="Bad"):
        await asking.plan()
    answers.answers["var.n"] = "good"
    assert not (await asking.plan()).has_changes


@pytest.mark.parametrize("input", [None, Answers({})])
async def test_without_an_answer_the_error_names_what_is_missing(workspace, input):
    with pytest.raises(ConfigurationError, match="size"):
        await workspace(ASKING, input=input).plan()
    with pytest.raises(PlanError, match='needs "'):
        await workspace(VAULT, input=input).plan()


async def test_a_providers_arguments_are_asked_for_once_for_a_plan_and_its_apply(workspace, shop):
    answers = Answers({"provider.vault.user": "ada", "provider.vault.token": "planted"})
    asking = workspace(VAULT, input=answers)
    plan = await asking.plan()
    await asking.apply(plan)
    assert shop.logins == [("ada", "planted")]
    assert sorted((each.name, each.secret) for each in answers.questions) == [
        ("provider.vault.token", True),
        ("provider.vault.user", False),
    ]
    assert "planted" not in plan.to_json()


@pytest.mark.parametrize("text", [ASKING, VAULT], ids=["variable", "provider"])
async def test_an_input_can_fail_or_be_stopped(workspace, text):
    asked = asyncio.Event()

    class Broken(Input):
        async def ask(self, question):
            raise EOFError

    class Silent(Input):
        async def ask(self, question):
            asked.set()
            await asyncio.Event().wait()

    with pytest.raises((ConfigurationError, PlanError), match="The input failed") as caught:
        await workspace(text, input=Broken()).plan()
    assert isinstance(caught.value.__cause__, EOFError)
    async with workspace(text, input=Silent()).start() as run:
        await asked.wait()
        run.stop()
        with pytest.raises(StoppedError):
            await run.result()


async def test_an_ephemeral_variable_is_given_again_at_apply(workspace):
    text = """
    variable "t" { ephemeral = true }
    resource "terraform_data" "a" {
      provisioner "local-exec" { command = "test ${var.t} = second" }
    }"""
    plan = await workspace(text, variables={"t": "first"}).plan()
    with pytest.raises(ConfigurationError, match='"t"'):
        await workspace(text).apply(plan)
    assert (await workspace(text, variables={"t": "second"}).apply(plan)).added == 1


async def test_env_replaces_the_hosts_for_providers_provisioners_and_variables(
    engine, shop, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOST_KEY", "host")
    monkeypatch.setenv("TF_VAR_who", "host")
    shared = configuration(
        """
        variable "who" { default = "nobody" }
        resource "shop_item" "a" {
          name = var.who
          provisioner "local-exec" { command = "echo \\"$KEY/$HOST_KEY\\" > ${var.who}" }
        }""",
        directory=tmp_path,
    )
    envs = [{"KEY": "1", "TF_VAR_who": "ada"}, {"KEY": "2", "TF_VAR_who": "bo"}, {}, None]
    await asyncio.gather(*(engine.workspace(shared, env=e, backend=MemoryBackend()).apply() for e in envs))
    written = {each.name: each.read_text().strip() for each in tmp_path.iterdir()}
    assert written == {"ada": "1/", "bo": "2/", "nobody": "/", "host": "/host"}
    assert sum("HOST_KEY" in each for each in shop.environments) == 1
    assert all("PATH" in each for each in shop.environments)


async def test_env_replaces_the_hosts_for_a_plugin(engine, tmp_path, plugin_mirror, monkeypatch):
    monkeypatch.setenv("HOST_KEY", "host")
    (tmp_path / "show").write_text("""printf '{"seen": "%s/%s"}' "$KEY" "$HOST_KEY" """)
    (tmp_path / "main.tf").write_text(
        'data "external" "e" { program = ["sh", "show"] }\noutput "o" { value = data.external.e.result.seen }'
    )
    await engine.workspace(tmp_path).init(plugin_dirs=[plugin_mirror])
    tenants = [engine.workspace(tmp_path, name=key, env={"KEY": key}) for key in "ab"]
    results = await asyncio.gather(*(each.apply() for each in tenants))
    assert [each.outputs["o"] for each in results] == ["a/", "b/"]


@pytest.mark.parametrize("env", [{"A=planted": ""}, {"": "x"}, {"A": "planted\0"}])
async def test_an_environment_that_no_process_could_have_is_refused(workspace, env):
    with pytest.raises(ConfigurationError) as caught:
        workspace("", env=env)
    assert "planted" not in str(caught.value)
