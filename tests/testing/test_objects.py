import ipaddress
import json

import pytest

from asyncengine import UNKNOWN, AsyncEngineError, ConfigurationError, Engine, sdk
from asyncengine.testing import Behavior, MockProvider
from tests.support.mocking import Site, virtual

COMPUTED = {"type": "string", "computed": True}
OPTIONAL = {"type": "string", "optional": True}
RULE = {"attributes": {"port": {"type": "number", "required": True}, "rule_id": COMPUTED, "note": OPTIONAL}}
VM = {
    "attributes": {
        **dict.fromkeys(("id", "arn", "cidr_block", "ipv6_cidr_block", "private_ip", "policy"), COMPUTED),
        **dict.fromkeys(("name", "image", "tier"), OPTIONAL),
        "password_wo": {**OPTIONAL, "write_only": True},
        "zones": {"type": ["list", "string"], "computed": True},
        "tags": {"type": ["map", "string"], "optional": True},
        "tags_all": {"type": ["map", "string"], "computed": True},
        "links": {"nested_type": {**RULE, "nesting_mode": "map"}, "optional": True},
    },
    "block_types": {"rule": {"nesting_mode": "set", "block": RULE}},
}
SCHEMA = {
    "provider_schemas": {
        "registry.terraform.io/acme/cloud": {
            "provider": {"block": {"attributes": {"token": {"type": "string", "required": True}}}},
            "resource_schemas": {"cloud_vm": {"block": VM}, "cloud_server": {"block": VM}},
            "data_source_schemas": {"cloud_vm": {"block": VM}},
            "ephemeral_resource_schemas": {"cloud_token": {"block": {"attributes": {"text": COMPUTED}}}},
            "functions": {
                name: {"return_type": "string", "parameters": [{"name": "of", "type": "string"}]}
                for name in ("shout", "arn")
            },
        }
    }
}
REQUIRED = 'terraform {\n required_providers {\n cloud = { source = "acme/cloud" }\n}\n}\n'


def vm(*lines, type="cloud_vm"):
    return "\n".join([f'resource "{type}" "a" {{', *lines, "}\n"])


@virtual
async def test_invented_values_are_plausible():
    result = await Site(MockProvider(SCHEMA)).converge(vm() + 'data "cloud_vm" "b" {}')
    made = result.state.attributes("cloud_vm.a")
    assert len(made["arn"].split(":")) == 6
    assert ipaddress.IPv4Network(made["cidr_block"]).prefixlen == 16
    assert ipaddress.IPv6Network(made["ipv6_cidr_block"]).prefixlen == 56
    assert ipaddress.IPv4Address(made["private_ip"]).is_private
    assert json.loads(made["policy"])["Statement"] == []
    assert made["name"] is None
    assert len(set(result.state.attributes("data.cloud_vm.b")["zones"])) == 3


@virtual
async def test_update_replace_and_destroy():
    site = Site(MockProvider(SCHEMA, forces_replacement={"cloud_vm": "image"}))
    early = "lifecycle { create_before_destroy = true }"
    await site.converge(vm('image = "a"', "rule { port = 1 }", "tags = { a = 1 }", early))
    first = site.mock.cloud["cloud_vm.a"].attributes
    rules = ("rule { port = 1 }", "rule { port = 2 }", "links = { x = { port = 3 } }", "tags = { a = 2 }")
    assert (await site.converge(vm('image = "a"', *rules, early))).changed == 1
    second = site.mock.cloud["cloud_vm.a"].attributes
    assert (second["id"], second["tags_all"]) == (first["id"], {"a": "2"})
    assert first["rule"][0] in second["rule"]
    assert len({each["rule_id"] for each in [*second["rule"], second["links"]["x"]]} - {None}) == 3
    assert (await site.converge(vm('image = "b"', early))).destroyed == 1
    assert [each.id != first["id"] for each in site.mock.cloud] == [True]
    await site.converge("")
    assert len(site.mock.cloud) == 0


@virtual
async def test_overrides_go_by_type_and_address_and_may_share_an_id():
    overrides = {"cloud_vm": {"id": "same", "zones": ["z"]}, "cloud_vm.a[1]": {"zones": []}}
    site = Site(MockProvider(SCHEMA, overrides={**overrides, "data.cloud_vm": {"rule": [{"port": 8}]}}))
    text = vm("count = 2") + 'data "cloud_vm" "b" {}'
    assert [each.after["zones"] for each in (await site(text).plan()).changes] == [["z"], []]
    state = (await site.converge(text)).state
    assert state.attributes("data.cloud_vm.b")["rule"] == [{"port": 8, "rule_id": None, "note": None}]
    await site.converge(vm("count = 1"))
    assert [(each.address, each.attributes["id"]) for each in site.mock.cloud] == [("cloud_vm.a[0]", "same")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": {"cloud_vm": {"zonez": []}}}, 'Did you mean "zones"'),
        ({"overrides": {"cloud_vm.a": {"zones": 5}}}, "override for cloud_vm.a does not fit"),
        ({"forces_replacement": {"cloud_vm": ["imag"]}}, 'Did you mean "image"'),
    ],
)
@virtual
async def test_settings_that_do_not_fit_the_schema_are_refused(options, message):
    with pytest.raises(AsyncEngineError, match=message):
        await Site(MockProvider(SCHEMA, **options))(vm()).plan()


@pytest.mark.parametrize("schema", [SCHEMA, None])
@virtual
async def test_import_and_moves(schema):
    site = Site(MockProvider(schema))
    site.mock.cloud.add("cloud_vm", "vm-1", {"name": "old"})
    importing = (
        vm('name = "old"')
        + 'import {\n to = cloud_vm.a\n id = "%s"\n}\noutput "arn" { value = cloud_vm.a.arn }'
    )
    with pytest.raises(AsyncEngineError, match="Nothing to import"):
        await site(importing % "vm-2").plan()
    result = await site.converge(importing % "vm-1")
    assert (result.imported, result.changed, result.outputs["arn"][:4]) == (1, 0, "arn:")
    moving = vm('name = "new"', type="cloud_server") + "moved {\n from = cloud_vm.a\n to = cloud_server.a\n}"
    assert (await site.converge(moving)).added == 0
    assert [(each.id, each.address) for each in site.mock.cloud] == [("vm-1", "cloud_server.a")]
    await site.converge("")
    assert len(site.mock.cloud) == 0


@pytest.mark.parametrize("schema", [SCHEMA, None])
@virtual
async def test_functions_and_ephemeral_resources(schema):
    site = Site(MockProvider(schema, functions={"shout": str.upper}))
    lines = ('name = provider::cloud::shout("hi")', 'image = provider::cloud::arn("x")')
    text = vm(*lines, "password_wo = ephemeral.cloud_token.t.text") + 'ephemeral "cloud_token" "t" {}'
    await site.converge(REQUIRED + text)
    made, operations = site.mock.cloud["cloud_vm.a"].attributes, [call.operation for call in site.mock.calls]
    assert (made["name"], made["image"][:4], made["password_wo"]) == ("HI", "arn:", None)
    assert operations.count("open") == operations.count("close") > 0


@pytest.mark.parametrize("schema", [SCHEMA, None])
@virtual
async def test_a_state_from_another_mock_is_gone_unless_adopted(schema):
    site = Site(MockProvider(SCHEMA, forces_replacement={"*": "*"}))
    await site(vm('name = "a"')).apply()
    first = site.mock.cloud["cloud_vm.a"].id
    site.mock = MockProvider(schema)
    assert (await site(vm('name = "a"')).plan()).changes[0].before is None
    site.mock = MockProvider(schema, adopt=True, forces_replacement={"*": "*"})
    assert not (await site(vm('name = "a"')).plan()).has_changes
    await site.converge(vm('name = "b"', "lifecycle { create_before_destroy = true }"))
    assert [each.id != first for each in site.mock.cloud] == [True]


@pytest.mark.parametrize("schema", [SCHEMA, None])
@virtual
async def test_a_real_providers_state_is_adopted_with_its_defaults(schema, tmp_path):
    stored = {"id": "i-1", "name": "7", "tier": "default", "rule": [{"port": 1, "note": "", "rule_id": "r"}]}
    resource = {"mode": "managed", "type": "cloud_vm", "name": "a"}
    resource["provider"] = 'provider["registry.opentofu.org/acme/cloud"]'
    resource["instances"] = [{"index_key": key, "schema_version": 3, "attributes": stored} for key in (0, 1)]
    state = {"version": 4, "serial": 1, "lineage": "x", "outputs": {}, "resources": [resource]}
    if schema:
        schema = json.loads(json.dumps(schema).replace('"cloud_vm": {', '"cloud_vm": {"version": 3, '))
    (tmp_path / "terraform.tfstate").write_text(json.dumps(state))
    mock = MockProvider(schema, adopt=True)
    workspace = Engine(providers={"acme/cloud": mock}).workspace(tmp_path)
    (tmp_path / "main.tf").write_text(REQUIRED + vm("count = 2", "name = 7", "rule { port = 1 }"))
    assert not (await workspace.plan()).has_changes
    (tmp_path / "main.tf").write_text(REQUIRED + vm("count = 1", "name = 8", "rule { port = 1 }"))
    result = await workspace.apply()
    assert (result.added, result.changed, result.destroyed, len(mock.cloud)) == (0, 1, 1, 1)
    assert not (await workspace.plan()).has_changes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("{", "nor JSON"),
        ("[]", "is not what"),
        ('{"provider_schemas": {"a/b": {}}}', "does not describe hashicorp/cloud"),
    ],
)
@virtual
async def test_a_bad_schema_file(content, message, tmp_path):
    if content:
        (tmp_path / "schema.json").write_text(content)
    with pytest.raises(ConfigurationError, match=message):
        await Site(MockProvider(tmp_path / "schema.json"))(vm()).plan()


@virtual
async def test_a_saved_schema_with_a_byte_order_mark_checks_names(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA), encoding="utf-16")
    with pytest.raises(ConfigurationError, match="nmae"):
        await Site(MockProvider(tmp_path / "schema.json"))(vm('nmae = "a"')).plan()


@pytest.mark.parametrize("installed", [False, True])
@virtual
async def test_the_schema_of_a_real_plugin(installed, plugin_mirror, tmp_path):
    origin = next(plugin_mirror.glob("registry.opentofu.org/hashicorp/local/*/*/terraform-provider-*"))
    text = f'resource "local_file" "a" {{\n filename = "{tmp_path}/made"\n content = "x"\n}}'
    if installed:
        (tmp_path / "main.tf").write_text(text)
        await Engine().workspace(tmp_path, env={}).init(plugin_dirs=[plugin_mirror])
    site = Site(MockProvider(tmp_path if installed else origin), "hashicorp/local")
    assert (await site.converge(text)).state.attributes("local_file.a")["content_sha256"]
    assert not (tmp_path / "made").exists()


class Disk(sdk.Resource, type="acme_disk"):
    size: int = sdk.attribute(replaces=True)
    serial: str = sdk.computed()

    async def create(self, context):
        raise AssertionError("the real provider was called")

    async def delete(self, context):
        raise AssertionError("the real provider was called")


class Acme(sdk.Provider, resources=[Disk]):
    token: str


@virtual
async def test_the_schema_of_an_sdk_provider():
    result = await Site(MockProvider(Acme), "acme/acme").converge(vm('size = "3"', type="acme_disk"))
    made = result.state.attributes("acme_disk.a")
    assert (made["size"], made["serial"][:5]) == (3, "mock-")


@virtual
async def test_a_mock_follows_what_an_sdk_class_declares():
    class Disk(sdk.Resource, type="cloud_disk"):
        name: str = sdk.attribute(replaces=True)
        size: int = 3
        id: str = sdk.computed()
        url: str = sdk.computed(when=["size"])

        async def create(self, context):
            raise AssertionError

        async def update(self, context, prior):
            raise AssertionError

        delete = create

    class Zones(sdk.DataSource, type="cloud_zones"):
        region: str = "north"

        async def read(self, context):
            raise AssertionError

    class Declared(sdk.Provider, resources=[Disk], data_sources=[Zones]):
        pass

    def text(body):
        return f"""
        data "cloud_zones" "z" {{}}
        resource "cloud_disk" "d" {{\n{body}\n}}
        output "o" {{ value = [cloud_disk.d.size, data.cloud_zones.z.region] }}
        """

    site = Site(MockProvider(Declared))
    assert (await site.converge(text('name = "a"'))).outputs == {"o": [3, "north"]}
    [grown] = (await site(text('name = "a"\nsize = 4')).plan()).changes
    assert (grown.action, grown.after["id"], grown.after["url"]) == ("update", grown.before["id"], UNKNOWN)
    assert (await site.converge(text('name = "a"\nsize = 4'))).changed == 1
    renamed = await site.converge(text('name = "b"'))
    assert (renamed.added, renamed.destroyed, renamed.outputs["o"][0]) == (1, 1, 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Behavior(30), "one pattern"),
        (lambda: Behavior(throttle=5), "a Throttle"),
        (lambda: Behavior(fail="lost"), "need a failure_rate"),
        (lambda: MockProvider(behaviors=Behavior()), "a list of"),
        (lambda: MockProvider(overrides={"aws_vpc.a.id": "x"}), "a dict for each pattern"),
        (lambda: MockProvider(cloud=MockProvider()), "another mock's cloud"),
        (lambda: MockProvider().before("aws_vpc", print), "a pattern"),
    ],
)
def test_a_mock_that_is_set_up_wrongly_says_so_at_once(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
