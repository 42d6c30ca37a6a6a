import random

import pytest

from asyncengine import UNKNOWN
from asyncengine.sdk import Block, attribute, computed
from tests.support.sdk import Bench, Inert, later, resource

pytestmark = pytest.mark.anyio
A = "t_thing.a"


class Redis(Inert, type="t_thing"):
    public: bool = False
    size: int = 1
    url: str = computed(when=["port"])
    port: int = computed(when=["public"])
    revision: int = computed(when=["*"])
    zone: str = computed(optional=True, replaces=True)
    id: str = computed()

    async def create(self, context):
        self.id, self.revision, self.zone = "id", 0, getattr(self, "zone", "chosen")
        await self.update(context, self)

    async def update(self, context, prior):
        self.port = 2 if self.public else 1
        self.url = f"redis:{self.port}"
        self.revision += 1


def unknowns(change):
    return {name for name, value in change.after.items() if value is UNKNOWN}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("size = 2", {"revision"}),
        ("size = 2\npublic = false", {"revision"}),
        ("public = true", {"port", "url", "revision"}),
        ('zone = "other"', {"port", "url", "revision", "id"}),
        ('zone = "chosen"', None),
    ],
)
async def test_a_computed_attribute_is_unknown_exactly_when_its_inputs_change(body, expected):
    bench = Bench(Redis)
    await bench.apply(resource())
    change = (await bench.changes(resource(body))).get(A)
    assert (change and unknowns(change)) == expected
    await bench.apply(resource(body))
    assert await bench.changes(resource(body)) == {}


@pytest.mark.parametrize(("public", "size", "port", "revision"), [(0, 1, 1, 1), (0, 2, 1, 2), (1, 1, 2, 2)])
async def test_an_unknown_input_may_turn_out_unchanged(public, size, port, revision):
    def text(round, public, size):
        body = f"public = terraform_data.later.output[0] == 1\nsize = {size}"
        return later([public, round]) + resource(body) + later("t_thing.a.port", "client")

    bench = Bench(Redis)
    await bench.apply(text(0, 0, 1))
    assert "port" in unknowns((await bench.changes(text(1, public, size)))[A])
    await bench.apply(text(1, public, size))
    stored = await bench.stored(A)
    assert (stored["port"], stored["revision"]) == (port, revision)
    assert (await bench.stored("terraform_data.client"))["output"]["value"] == port
    assert await bench.changes(text(1, public, size)) == {}


class Disk(Inert, type="t_thing"):
    name: str = "a"
    size: int = 10
    iops: int = computed(when=["size"])
    etag: str | None = computed(when=["name"])
    stamp: str | None = computed()

    async def plan(self, context, prior):
        if prior and self.name.lower() == prior.name.lower():
            self.name = prior.name
        if prior and self.size < prior.size:
            context.replace("size")
        if prior and self.size > prior.size:
            context.recompute("stamp")
        self.iops = self.size * 3


async def test_a_plan_modifier():
    bench = Bench(Disk)
    await bench.apply(resource())
    assert await bench.changes(resource('name = "A"')) == {}
    grown = (await bench.changes(resource("size = 20")))[A]
    assert (grown.action.value, grown.after["iops"], unknowns(grown)) == ("update", 60, {"stamp"})
    assert (await bench.changes(resource("size = 5")))[A].replace_paths == (("size",),)
    undecided = later(10) + resource("size = terraform_data.later.output")
    assert unknowns((await bench.changes(undecided))[A]) == {"size", "iops"}
    await bench.apply(undecided)
    assert (await bench.stored(A))["iops"] == 30


class Volume(Block):
    kind: str = attribute(replaces=True)
    size: int = 1


class Card(Block):
    network: str
    mac: str = computed()


class Machine(Inert, type="t_thing"):
    volume: list[Volume]
    pooled: set[Volume]
    named: dict[str, Volume]
    card: list[Card]

    async def create(self, context):
        for card in self.card:
            card.mac = f"mac-{card.network}"

    async def update(self, context, prior):
        await self.create(context)


@pytest.mark.parametrize("header", ["volume", "pooled", 'named "x"'])
@pytest.mark.parametrize(
    ("content", "replaces"),
    [
        ('kind = "a"\nsize = 2', False),
        ('kind = "a"\nsize = terraform_data.later.output', False),
        ('kind = "b"', True),
        ("kind = terraform_data.later.output", True),
        (None, True),
    ],
)
async def test_replaces_inside_blocks(header, content, replaces):
    bench = Bench(Machine)
    await bench.apply(resource(f'{header} {{ kind = "a" }}'))
    text = later(3) + resource(f"{header} {{\n{content}\n}}" if content else "")
    assert (await bench.changes(text))[A].action.replaces is replaces
    await bench.apply(text)
    assert await bench.changes(text) == {}


async def test_a_block_keeps_its_computed_attributes_only_while_it_is_the_same():
    def cards(*networks):
        return resource("\n".join(f'card {{ network = "{each}" }}' for each in networks))

    bench = Bench(Machine)
    await bench.apply(cards("a", "b", "c"))
    assert [each["mac"] for each in (await bench.changes(cards("a", "c")))[A].after["card"]] == [
        "mac-a",
        UNKNOWN,
    ]
    await bench.apply(cards("a", "c"))
    assert (await bench.stored(A))["card"][1] == {"network": "c", "mac": "mac-c"}


class Script(Block, type="script"):
    text: str


class Container(Block, type="container"):
    text: str


class Pipeline(Inert, type="t_thing"):
    actions: list[Script | Container]
    order: list[str] = computed(when=["actions"])

    async def create(self, context):
        self.order = [f"{type(each).__name__.lower()} {each.text}" for each in self.actions]

    async def read(self, context):
        await self.create(context)

    async def update(self, context, prior):
        await self.create(context)


def dynamic(kind, items):
    return f'dynamic "{kind}" {{\nfor_each = {items}\ncontent {{ text = {kind}.value }}\n}}\n'


async def test_mixed_blocks_keep_their_written_order_and_any_other_order_is_a_change():
    draw, bench, before = random.Random(5), Bench(Pipeline), None
    for _ in range(40):
        body, order = "", []
        for _ in range(draw.randint(0, 3)):
            kind, count = draw.choice(["script", "container"]), draw.choice([None, None, 0, 2])
            body += f"{kind} {{ text = 0 }}\n" if count is None else dynamic(kind, f"range({count})")
            order += [f"{kind} {index}" for index in range(1 if count is None else count)]
        result = await bench.apply(resource(body))
        assert result.state.attributes(A)["order"] == order
        assert bool(result.applied) == (order != before)
        before = order


async def test_mixed_blocks_of_an_unknown_number():
    bench = Bench(Pipeline)
    for items in (["x"], ["x", "y"], []):
        body = (
            'script { text = "a" }\n'
            + dynamic("container", "terraform_data.later.output")
            + 'script { text = "z" }'
        )
        await bench.apply(later(str(items).replace("'", '"')) + resource(body))
        assert (await bench.stored(A))["order"] == [
            "script a",
            *(f"container {x}" for x in items),
            "script z",
        ]


@pytest.mark.parametrize("ignored", ["[script]", "all"])
async def test_ignoring_changes_to_mixed_blocks(ignored):
    bench = Bench(Pipeline)
    await bench.apply(resource('container { text = "c" }\nscript { text = "s" }'))
    text = resource(
        f'script {{ text = "t" }}\ncontainer {{ text = "c" }}\nlifecycle {{ ignore_changes = {ignored} }}'
    )
    await bench.apply(text)
    assert sorted((await bench.stored(A))["order"]) == ["container c", "script s"]
    assert await bench.changes(text) == {}
