from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, Literal

import pytest

from asyncengine import ConfigurationError
from asyncengine.sdk import Block, DataSource, Gone, Invalid, Object, Provider, attribute, computed
from tests.support.sdk import Bench, Inert, later, resource

pytestmark = pytest.mark.anyio


class Tier(enum.Enum):
    FREE = "free"
    PAID = "paid"


class Point(Object):
    x: int
    y: int = 7


class Rule(Block):
    port: int
    protocol: str = "tcp"


class Timeouts(Block):
    seconds: int = 30


class Extra(Block, type="extra"):
    data: Any = None


class Everything(Inert, type="t_thing"):
    text: str = "text"
    whole: int = 1
    ratio: float = 0.5
    exact: Decimal = Decimal("0.1")
    tier: Tier = Tier.FREE
    mode: Literal["a", "b"] | None = None
    names: list[str] = attribute(default=[])
    ratios: set[float] | None = None
    nested: dict[str, list[int]] | None = None
    point: Point = Point(x=0)
    points: list[Point] | None = None
    spots: frozenset[Point] | None = None
    places: dict[str, Point] | None = None
    grid: list[list[int | None]] | None = None
    anything: Any = None
    settings: dict[str, Any] | None = None
    update_: str | None = attribute(name="update", default=None)
    rule: list[Rule]
    unordered: set[Rule]
    labelled: dict[str, Rule]
    maybe: Rule | None
    timeouts: Timeouts
    extras: list[Extra]


FULL = """
text = 5
ratio = 1 / 3
exact = 0.12345678901234567890123
tier = "paid"
mode = "b"
names = ["x"]
ratios = [1 / 3, 2]
nested = { a = [1, 2] }
point = { x = 1 }
points = [{ x = 1 }, { x = 2, y = 3 }]
spots = [{ x = 1 }]
places = { home = { x = 4 } }
grid = [[1, null]]
anything = toset(["b", "a"])
settings = { a = 1, b = tolist(["x"]) }
update = "now"
rule { port = 1 }
unordered { port = 2 }
labelled "web" { port = 3 }
maybe { port = 4 }
timeouts { seconds = 5 }
extra { data = 1 }
extra { data = { a = "b" } }
"""


def recording(seen):
    class Recording(Everything, type="t_thing"):
        async def read(self, context):
            seen.append(self)

        async def create(self, context):
            seen.append(self)

    return Recording


async def test_every_annotation_arrives_as_its_type_and_survives_the_state():
    seen = []
    thing = recording(seen)
    bench = Bench(thing)
    await bench.apply(resource(FULL))
    assert await bench.changes(resource(FULL)) == {}
    expected = thing(
        text="5",
        ratio=1 / 3,
        exact=Decimal("0.12345678901234567890123"),
        tier=Tier.PAID,
        mode="b",
        names=["x"],
        ratios={1 / 3, 2.0},
        nested={"a": [1, 2]},
        point=Point(x=1, y=7),
        points=[Point(x=1), Point(x=2, y=3)],
        spots=frozenset([Point(x=1)]),
        places={"home": Point(x=4)},
        grid=[[1, None]],
        anything=["a", "b"],
        settings={"a": 1, "b": ["x"]},
        update_="now",
        rule=[Rule(port=1)],
        unordered={Rule(port=2)},
        labelled={"web": Rule(port=3)},
        maybe=Rule(port=4),
        timeouts=Timeouts(seconds=5),
        extras=[Extra(data=1), Extra(data={"a": "b"})],
    )
    assert seen == [expected, expected]


async def test_an_argument_that_is_taken_out_goes_back_to_its_default():
    seen = []
    thing = recording(seen)
    bench = Bench(thing)
    await bench.apply(resource(FULL))
    assert (await bench.apply(resource("text = null"))).changed == 1
    assert await bench.changes(resource()) == {}
    assert seen[-1] == thing()
    assert seen[-1].timeouts.seconds == 30


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("whole = 1.5", '"whole": It must be a whole number'),
        ("ratio = 1e400", "too large"),
        ('tier = "gold"', 'It must be one of "free", "paid"'),
        ("names = [null]", "cannot hold null"),
        ("points = [{ x = null }]", '"points.x": It is required'),
        ("settings = [1]", "It must be a map"),
        ("rule { port = 0.5 }", '"rule.port"'),
    ],
)
async def test_a_value_outside_its_annotation_is_refused_at_its_line(body, message):
    with pytest.raises(ConfigurationError, match=message) as caught:
        await Bench(Everything).workspace(resource(body)).validate()
    assert str(caught.value.diagnostics[0].range) == "main.tf:2"


def even(amount):
    if amount % 2:
        raise ValueError("It must be even.")


class Range(Inert, type="t_thing"):
    low: int = attribute(default=0, validate=even)
    high: int = attribute(validate=lambda amount: amount < 100)

    def validate(self):
        if self.high < self.low:
            raise Invalid("It must not be below low.", attribute="high")


@pytest.mark.parametrize(
    ("low", "high", "message"),
    [(1, 5, "main.tf:2.*must be even"), (4, 2, "main.tf:3.*below low"), (0, 100, "does not accept")],
)
async def test_validation_waits_for_unknown_values(low, high, message):
    bench = Bench(Range)
    with pytest.raises(ConfigurationError, match=message):
        await bench.workspace(resource(f"low = {low}\nhigh = {high}")).validate()
    body = "low = terraform_data.later.output[0]\nhigh = terraform_data.later.output[1]"
    text = resource(body) + later([low, high])
    assert "t_thing.a" in await bench.changes(text)
    with pytest.raises(Exception, match=message):
        await bench.apply(text)
    assert await bench.addresses() == ("terraform_data.later",)


async def test_data_sources_and_functions():
    class Image(DataSource, type="t_image"):
        name: str
        tag: str = "latest"
        origin: Point = computed()

        async def read(self, context):
            if self.name == "nope":
                raise Gone("No image has that name.")
            self.origin = Point(x=len(self.name + self.tag))

    def total(start: Point, *more: int | None) -> int:
        if start.x < 0:
            raise ValueError("x must not be negative")
        return start.x + start.y + sum(filter(None, more))

    async def wrong() -> int:
        return "x"

    class T(Provider, data_sources=[Image], functions=[total, wrong]):
        pass

    def output(expression, name="ab"):
        data = 'data "t_image" "a" { name = terraform_data.later.output }\n'
        return later(f'"{name}"') + data + f'output "o" {{ value = {expression} }}'

    bench = Bench(provider=T)
    result = await bench.apply(output("provider::t::total({ x = data.t_image.a.origin.x }, 1, null)"))
    assert result.outputs == {"o": 16}
    for text, message in [
        (output("provider::t::total({ x = -1 })"), "x must not be negative"),
        (output("provider::t::total({ x = 1 }, 0.5)"), "whole number"),
        (output("provider::t::wrong()"), "needs an int"),
        (output("1", "nope"), "No image has that name"),
    ]:
        assert message in str(await bench.failure(text))


async def test_abstract_collections_are_the_concrete_ones():
    seen = []

    class Thing(Inert, type="t_thing"):
        names: Sequence[str] = ()
        sizes: Mapping[str, int]
        zones: Set[str]

        async def create(self, context):
            seen.extend([self.names, self.sizes, self.zones])

    bench, text = Bench(Thing), resource('sizes = { a = 1 }\nzones = ["b", "b"]')
    await bench.apply(text)
    assert seen == [[], {"a": 1}, {"b"}]
    assert not await bench.changes(text)


async def test_a_validate_method_that_returns_false_refuses():
    class Thing(Inert, type="t_thing"):
        size: int

        def validate(self):
            return self.size > 0

    assert "does not accept" in str(await Bench(Thing).failure(resource("size = 0")))
    assert (await Bench(Thing).apply(resource("size = 1"))).added == 1
