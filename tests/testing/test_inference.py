import json

import pytest

from asyncengine import ConfigurationError
from asyncengine.testing import MockInput, MockProvider
from tests.support.mocking import Site, virtual

RESOURCES = """
resource "cloud_a" "one" { name = "x" }
resource "cloud_b" "counted" { count = 2 }
resource "cloud_c" "keyed" { for_each = toset(["k"]) }
data "cloud_d" "found" {}
"""


@pytest.mark.parametrize(
    "expression",
    [
        "cloud_a.one.arn",
        '[cloud_a.one][0]["arn"]',
        "resource.cloud_a.one.arn",
        'jsondecode(data.cloud_d.found.secret_string)["arn"]',
        "yamldecode(cloud_a.one.config).users[0].arn",
        "(cloud_a.one[*].arn)[0]",
        "one(cloud_a.one[*].arn)",
        "cloud_a.one.identity[0].oidc[0].arn",
        "cloud_a.one.config.role.arn",
        "cloud_b.counted[1].arn",
        "element(cloud_b.counted[*].arn, 0)",
        "element(concat(cloud_b.counted.*.arn, []), 0)",
        'cloud_c.keyed["k"].arn',
        "values(cloud_c.keyed)[0].arn",
        "[for each in cloud_c.keyed : each.arn][0]",
        '{ for key, each in cloud_c.keyed : key => each }["k"].arn',
        "flatten([for each in cloud_b.counted : each.disks])[0].arn",
        "flatten(cloud_b.counted[*].disks[*].arn)[0]",
        "try(cloud_b.counted[0], null).arn",
        'lookup(cloud_a.one, "arn", "no")',
        "{ a = cloud_a.one }.a.arn",
        "merge(cloud_a.one, { b = 1 }).arn",
        "(true ? cloud_b.counted[0] : null).arn",
        '"%{for each in cloud_b.counted}${each.arn}%{endfor}"',
        "data.cloud_d.found.arns[5]",
        "slice(data.cloud_d.found.arns, 0, 3)[2]",
        "tolist(data.cloud_d.found.role_arn)[0]",
        "data.cloud_d.found.arns[data.cloud_d.found.offset + 1]",
        'data.cloud_d.found.ready ? "no" : cloud_a.one.arn',
        'merge(cloud_a.one.extras, { a = "arn:" }).a',
    ],
)
@virtual
async def test_what_is_read_is_computed(expression):
    result = await Site(MockProvider()).converge(f'{RESOURCES}output "it" {{ value = {expression} }}')
    assert result.outputs["it"].startswith("arn:")


@virtual
async def test_references_through_modules_iterators_and_self():
    files = {
        "main.tf": """
            resource "cloud_net" "n" { count = 2 }
            module "m" {
              source   = "./m"
              for_each = { for i, n in cloud_net.n : i => n }
              net      = each.value
              typed    = each.value
            }
            resource "cloud_lb" "l" {
              dynamic "target" {
                for_each = module.m
                iterator = it
                content {
                  ip = it.value.vm.private_ip
                  check { port = it.value.vm.port }
                }
              }
              lifecycle {
                ignore_changes = [never_set]
                postcondition {
                  condition     = self.status != ""
                  error_message = "down"
                }
              }
            }
            output "it" { value = cloud_lb.l.target[1].target_id }
        """,
        "m/main.tf": """
            variable "net" {}
            variable "typed" { type = object({ mtu = number, routes = list(object({ via = string })) }) }
            resource "cloud_vm" "v" { range = cidrsubnet(var.net.cidr_block, 8, var.typed.mtu) }
            output "vm" { value = cloud_vm.v }
        """,
    }
    site = Site(MockProvider())
    assert (await site.converge(files)).outputs["it"].startswith("target-")
    assert site.mock.cloud['module.m["0"].cloud_vm.v'].attributes["range"].endswith(".1.0/24")
    assert site.mock.cloud["cloud_lb.l"].attributes["target"][0]["ip"].startswith("10.")


@virtual
async def test_the_schema_follows_edits_to_the_configuration():
    site = Site(MockProvider())
    steps = [
        ("size = 1", "arn", 0),
        ("size = 1", "owner", 0),
        ('size = "big"\ntags = { a = 1 }', "arn", 1),
        ('size = "big"\ntags = { a = 1 }\ndisk { gb = 1 }', "id", 1),
        ('size = "big"\ntags = { a = 1 }\ndisk { gb = 1 }', "disk[0].disk_id", 0),
        ('size = "big"\ndisk { gb = 1 }', "id", 1),
        ('size = "big"', "id", 1),
        ('size = "big"', "arn", 0),
    ]
    arns = set()
    for body, read, changed in steps:
        text = f'resource "cloud_vm" "a" {{\n{body}\n}}\noutput "it" {{ value = cloud_vm.a.{read} }}'
        result = await site.converge(text)
        assert (result.changed, result.destroyed, bool(result.outputs["it"])) == (changed, 0, True), body
        arns |= {result.outputs["it"]} if read == "arn" else set()
    assert len(arns) == 1


@virtual
async def test_blocks_of_one_type_may_differ():
    text = """
        provider "cloud" {
          features {}
        }
        resource "cloud_sg" "a" {
          name = "a"
          size = 1
          ingress { port = 1 }
        }
        resource "cloud_sg" "b" {
          size    = [1, "two"]
          ingress = []
        }
        output "it" { value = [cloud_sg.a.name, cloud_sg.b.name, cloud_sg.a.ingress[0].port] }
    """
    given, invented, port = (await Site(MockProvider()).converge(text)).outputs["it"]
    assert (given, invented[:5], port) == ("a", "mock-", 1)


@virtual
async def test_json_syntax_and_overrides():
    body = {
        "resource": {"cloud_vm": {"a": {"disk": [{"gb": 1}]}}},
        "output": {"it": {"value": "${cloud_vm.a}"}},
    }
    site = Site(MockProvider(overrides={"cloud_vm.a": {"extra": {"k": [1]}}}))
    made = (await site.converge({"main.tf.json": json.dumps(body)})).outputs["it"]
    assert (made["disk"], made["extra"]) == ([{"gb": 1}], {"k": [1]})


@virtual
async def test_a_long_chain_of_locals():
    chain = "".join(f"l{n} = local.l{n + 1}\n" for n in range(1100))
    text = f'{RESOURCES}locals {{\n{chain}l1100 = cloud_a.one\n}}\noutput "it" {{ value = local.l0.arn }}'
    assert (await Site(MockProvider())(text).apply()).outputs["it"].startswith("arn:")


@pytest.mark.parametrize(
    "text",
    [
        "locals {\n a = local.b\n b = local.a\n}",
        'output "it" { value = [cloud_x.missing.id, local.no, module.no.x] }',
        'resource "cloud_a" "b" {\n dynamic {}\n}',
        'resource "cloud_a" "b" {\n dynamic "x" {\n content "label" {}\n}\n}',
    ],
)
@virtual
async def test_a_faulty_configuration_gets_the_engines_own_error(text):
    with pytest.raises(ConfigurationError, match=r"main\.tf:\d"):
        await Site(MockProvider())(RESOURCES + text).plan()


@virtual
async def test_what_is_repeated_over_suits_for_each_and_count():
    result = await Site(MockProvider()).converge("""
        data "cloud_d" "d" {}
        resource "cloud_a" "set" { for_each = data.cloud_d.d.ids }
        resource "cloud_a" "map" {
          for_each = data.cloud_d.d.members
          name     = each.value.name
        }
        resource "cloud_a" "converted" { for_each = toset(data.cloud_d.d.names) }
        resource "cloud_a" "counted" {
          count = 3
          name  = "${data.cloud_d.d.items[count.index].name} ${element(data.cloud_d.d.names, count.index)}"
        }
    """)
    assert result.added == 9


@virtual
async def test_one_name_as_a_block_and_as_an_argument_converges():
    result = await Site(MockProvider()).converge("""
        resource "cloud_a" "block" {
          rule { ranges = ["a"] }
        }
        resource "cloud_a" "argument" { rule = [{ ranges = ["b"] }] }
    """)
    assert result.added == 2


@virtual
async def test_a_mock_input_takes_plain_values():
    text = 'variable "v" { type = map(list(string)) }\noutput "v" { value = var.v }'
    answer = {"a": ["${b}", "%{c}"]}
    result = await Site(MockProvider())(text, input=MockInput({"var.v": answer})).apply()
    assert result.outputs == {"v": answer}
