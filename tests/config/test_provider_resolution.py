import json
import subprocess

import pytest

from asyncengine.addresses import BUILTIN_PROVIDER, BlockAddress, ProviderAddress, parse_provider_source
from asyncengine.errors import ConfigurationError
from tests.support.configs import load, write

NULL = parse_provider_source("hashicorp/null")
TREE = """
provider "null" {};provider "null" {alias="east"};provider "null" {;alias="each";for_each={k=1};}
resource "null_resource" "root" {}
module "inherits" {source="./leaf"}
module "passes_nothing" {;source="./leaf";providers={};}
module "renames" {;source="./renames";providers={nothing=null.east};}
module "other_name" {source="./renames"}
module "keyed" {;source="./pair";for_each={k=1};providers={null.peer=null.each[each.key]};}
module "stands_in" {;source="./legacy";providers={null=null.east};}
module "own" {source="./legacy"}
@leaf/main.tf resource "null_resource" "n" {}
@renames/main.tf terraform {;required_providers {;nothing={source="hashicorp/null"};};}
resource "null_resource" "n" {provider=nothing};module "leaf" {source="../leaf"}
@pair/main.tf terraform {;required_providers {;null={configuration_aliases=[null.peer]};};}
resource "null_resource" "n" {};module "leaf" {;source="../leaf";providers={null=null.peer};}
@legacy/main.tf provider "null" {};module "leaf" {source="../leaf"}
"""


def test_each_resource_gets_the_configuration_that_opentofu_gives_it(tofu, plugin_mirror, tmp_path):
    write(tmp_path, TREE)
    for command in (["init", f"-plugin-dir={plugin_mirror}"], ["apply", "-auto-approve"]):
        subprocess.run([tofu, *command], cwd=tmp_path, check=True, capture_output=True)
    theirs = {}
    for each in json.loads((tmp_path / "terraform.tfstate").read_text())["resources"]:
        address = ".".join(filter(None, (each.get("module"), each["type"], each["name"])))
        provider = each.get("provider") or each["instances"][0]["provider"]
        theirs[address.replace('["k"]', "")] = provider.removesuffix('["k"]')
    configuration = load(TREE)
    assert theirs == {
        str(BlockAddress(path, block.address)): str(
            configuration.resolve_provider(path, block.provider).address
        )
        for path, module in configuration.modules.items()
        for block in module.resources.values()
    }


def test_a_key_belongs_to_the_call_that_wrote_it():
    configuration = load(TREE)
    (block,) = configuration.modules["keyed", "leaf"].resources.values()
    resolved = configuration.resolve_provider(("keyed", "leaf"), block.provider)
    assert (resolved.address, resolved.key_call) == (ProviderAddress((), NULL, "each"), ("keyed",))
    assert str(resolved.key.references[0]) == "each.key"


def test_an_empty_block_is_a_configuration_only_where_none_is_passed():
    configuration = load(TREE)
    assert configuration.provider_block(ProviderAddress(("own",), NULL))
    assert configuration.provider_block(ProviderAddress(("stands_in",), NULL)) is None


def test_an_alias_that_only_a_caller_could_pass_stops_a_plan():
    text = "terraform {;required_providers {;null={configuration_aliases=[null.peer]};};};"
    load(text + 'provider "null" {alias="peer"}').require_root_aliases()
    with pytest.raises(ConfigurationError, match=r"main\.tf:3.*null\.peer"):
        load(text).require_root_aliases()


def test_requirements_are_declared_or_implied():
    requirements = load(
        "terraform {;required_providers {;"
        'dice={source="registry.terraform.io/Acme/Random",version="~> 3"};};};'
        'provider "tls" {version="4.0"};data "local_file" "f" {};resource "terraform_data" "a" {};'
        'resource "random_id" "r" {provider=dice};module "m" {source="./m"}'
        '@m/main.tf terraform {;required_providers {;local=">= 2";};}'
    ).requirements()
    found = {
        source.short: ([each.version for each in listed if each.version], listed[0].explicit_host)
        for source, listed in requirements.items()
    }
    assert found == {
        "registry.terraform.io/acme/random": (["~> 3"], True),
        "hashicorp/tls": (["4.0"], False),
        "hashicorp/local": ([">= 2"], False),
        str(BUILTIN_PROVIDER): ([], False),
    }
