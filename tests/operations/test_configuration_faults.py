import pytest

from asyncengine import AsyncEngineError, Engine

pytestmark = pytest.mark.anyio
THING = 'resource "cloud_thing" "server" {}\n'
MANY = 'resource "cloud_thing" "server" { count = 2 }\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('variable "region" { default = 1 }\nlocals { a = var.regoin }', 'Did you mean "var.region"'),
        ("locals { region = 1 }\nlocals { a = local.regoin }", 'Did you mean "local.region"'),
        (THING + "locals { a = cloud_thing.sever.id }", 'Did you mean "cloud_thing.server"'),
        (THING + "locals { a = cloud_thnig.server.id }", 'Did you mean "cloud_thing.server"'),
        (THING + "locals { a = try(cloud_thing.server.lable, 1) }", 'Did you mean "label"'),
        (MANY + "locals { a = cloud_thing.server.id }", "cloud_thing.server[count.index].id"),
        ('\nresource "cloud_thnig" "a" {}', 'Did you mean "cloud_thing"'),
        ('\ndata "cloud_thing" "a" {}', "It has a resource of that name"),
        ('\nresource "cloud_thing" "a" { label = self.id }', "Misplaced self"),
        ('\nresource "cloud_thing" "a" { count = count.index }', "Misplaced count.index"),
        ('\nresource "cloud_thing" "a" { count = 1e12 }', "count"),
        ("\nlocals { a = provider::cloud::f() }", "required_providers"),
        ('resource "cloud_thing" "a" {\n provisioner "local-exce" {}\n}', 'Did you mean "local-exec"'),
        ('resource "cloud_thing" "a" {\n provisioner "remote-exec" { inline = [] }\n}', "connection"),
    ],
)
async def test_a_mistake_is_explained_at_its_line(workspace, text, said):
    with pytest.raises(AsyncEngineError) as raised:
        await workspace(text).plan()
    [diagnostic] = raised.value.diagnostics
    assert said in str(diagnostic)
    assert str(diagnostic.range) == "main.tf:2"


async def test_a_cycle_shows_each_link_with_its_line(workspace):
    text = 'locals { a = cloud_thing.b.id }\nresource "cloud_thing" "b" { label = local.a }'
    with pytest.raises(AsyncEngineError) as raised:
        await workspace(text).validate()
    assert "local.a waits for cloud_thing.b (main.tf:1)" in str(raised.value)
    assert "cloud_thing.b waits for local.a (main.tf:2)" in str(raised.value)


async def test_a_state_from_terraform_keeps_its_registry_host(tmp_path, cloud):
    (tmp_path / "main.tf").write_text(THING)
    state = tmp_path / "terraform.tfstate"
    async with Engine(providers={"hashicorp/cloud": cloud}) as engine:
        await engine.workspace(tmp_path).apply()
        state.write_text(state.read_text().replace("registry.opentofu.org", "registry.terraform.io"))
        (tmp_path / "main.tf").write_text('resource "cloud_thing" "new" {}')
        assert (await engine.workspace(tmp_path).apply()).destroyed == 1
    assert "registry.terraform.io" in state.read_text()
    assert "registry.opentofu.org" not in state.read_text()


async def test_counts_that_multiply_past_the_limit_are_refused(workspace):
    text = 'module "m" {\n source = "./m"\n count = 1000\n}'
    inner = 'resource "cloud_thing" "a" { count = 900000 }'
    with pytest.raises(AsyncEngineError, match=r"m/main.tf:1: Too many instances"):
        await workspace(text, modules={"m": inner}).plan()


async def test_a_file_with_old_mac_line_ends_is_not_taken_for_one_comment(workspace):
    with pytest.raises(AsyncEngineError, match="Lines must end in LF or CRLF"):
        await workspace("# servers\r" + THING.replace("\n", "\r")).plan()
