"""Plans built by hand, and random values to put in them."""

import textwrap
from decimal import Decimal

from asyncengine.addresses import BUILTIN_PROVIDER, ProviderAddress, parse_instance, parse_provider_source
from asyncengine.config.files import MemoryTree
from asyncengine.config.loader import load_configuration
from asyncengine.plans.model import Action, PlanData, ResourceChange
from asyncengine.schema.blocks import AttributeSchema, BlockSchema, ResourceSchema
from asyncengine.state.model import State
from asyncengine.values.sets import set_of
from asyncengine.values.types import DYNAMIC, NUMBER, STRING, ListType
from asyncengine.values.value import (
    NULL,
    SENSITIVE,
    Unknown,
    Value,
    boolean,
    list_of,
    map_of,
    null,
    number,
    object_of,
    string,
    tuple_of,
    unknown,
)

ACME = ProviderAddress((), parse_provider_source("acme/acme"))
BUILTIN = ProviderAddress((), BUILTIN_PROVIDER)


def value(plain):
    """Dicts become objects and lists tuples. Values pass through."""
    match plain:
        case Value():
            return plain
        case None:
            return NULL
        case bool():
            return boolean(plain)
        case str():
            return string(plain)
        case dict():
            return object_of({key: value(item) for key, item in plain.items()})
        case list():
            return tuple_of(map(value, plain))
    return number(plain)


def secret(plain):
    return value(plain).marked(SENSITIVE)


def block(*names, blocks=None, **attributes):
    plain = {name: AttributeSchema(DYNAMIC, optional=True) for name in names}
    return BlockSchema(plain | attributes, blocks or {})


def change(action, before, after, address="acme_thing.a", provider=ACME, **fields):
    return ResourceChange(
        parse_instance(address), Action(action), value(before), value(after), provider, **fields
    )


def plan_of(*changes, schema=None, files=None, **fields):
    """Every resource type has the one schema."""
    everything = [*changes, *fields.get("drift", ())]
    types = {(each.provider.source, *each.address.resource[:2]) for each in everything}
    defaults = {
        "mode": "normal",
        "timestamp": "2026-01-02T03:04:05Z",
        "configuration": load_configuration(MemoryTree(files or {"main.tf": ""})),
        "workspace": "default",
        "variables": {},
        "ephemeral_variables": (),
        "base_fingerprint": "",
        "prior_state": State(),
        "changes": changes,
        "drift": (),
        "outputs": {},
        "schemas": {each: ResourceSchema(schema) for each in sorted(types)} if schema else {},
    }
    return PlanData(**defaults | fields)


def indented(text, spaces=0):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), " " * spaces)


def random_value(rng, word, *, depth=3, unknowns=True, inside_secret=False):
    """`word(is_secret)` gives each string and map key."""
    marked = rng.random() < 0.2
    hidden = marked or inside_secret

    def several(make):
        return [make() for _ in range(rng.randrange(4))]

    def inner():
        return random_value(rng, word, depth=depth - 1, unknowns=unknowns, inside_secret=hidden)

    def text():
        return secret(word(True)) if rng.random() < 0.2 else string(word(hidden))

    makers = [
        lambda: string(word(hidden)),
        lambda: string(f"{word(hidden)}\n{word(hidden)}\n"),
        lambda: string(f'{{"{word(hidden)}": ["{word(hidden)}"]}}'),
        lambda: number(rng.choice([0, -7, 2**80, Decimal("0.1"), Decimal("1e-40")])),
        lambda: boolean(rng.random() < 0.5),
        lambda: null(rng.choice([DYNAMIC, STRING, ListType(NUMBER)])),
    ]
    if unknowns:
        makers += [
            lambda: unknown(STRING, Unknown(not_null=True, prefix="pre")),
            lambda: unknown(ListType(STRING), Unknown(min_length=1, max_length=rng.choice([None, 3]))),
        ]
    if depth:
        makers += 2 * [
            lambda: tuple_of(several(inner)),
            lambda: object_of({rng.choice("abc"): inner() for _ in range(rng.randrange(4))}),
            lambda: list_of(STRING, several(text)),
            lambda: set_of(STRING, several(text)),
            lambda: map_of(STRING, {word(hidden): each for each in several(text)}),
        ]
    return rng.choice(makers)().marked(SENSITIVE if marked else 0)
