from asyncengine.addresses import ObjectAddress, parse_instance
from asyncengine.schema.blocks import AttributeSchema, ResourceSchema
from asyncengine.state.model import State, StoredObject, StoredOutput
from asyncengine.values.types import STRING
from asyncengine.values.value import EPHEMERAL, unknown
from asyncengine.views.state_json import state_to_show_json
from asyncengine.views.state_text import render_outputs, render_state
from asyncengine.views.value_text import render_value
from tests.support.plans import ACME, block, indented, secret, value

INSTANCE = parse_instance('module.a.module.b["k"].acme_thing.t[0]')
SCHEMA = block(id=AttributeSchema(STRING), token=AttributeSchema(STRING, sensitive=True))
SCHEMAS = {(ACME.source, *INSTANCE.resource[:2]): ResourceSchema(SCHEMA)}
STATE = State(
    objects={
        ObjectAddress(INSTANCE, "0a1b2c3d"): StoredObject(ACME, {"id": "old", "token": None}),
        ObjectAddress(INSTANCE): StoredObject(ACME, {"id": "new", "token": "hunter2"}, tainted=True),
    },
    outputs={"token": StoredOutput(value("hunter2"), sensitive=True)},
)


def test_an_empty_state():
    assert state_to_show_json(State(), {}) == {"format_version": "1.0"}
    assert render_state(State(), {}, color=False) == "The state is empty.\n"
    assert render_outputs({}) == ""


def test_tainted_and_deposed_objects_in_text():
    assert render_state(STATE, SCHEMAS, color=False).rstrip() == indented("""
        # module.a.module.b["k"].acme_thing.t[0]: (tainted)
        resource "acme_thing" "t" {
            id    = "new"
            token = (sensitive value)
        }

        # module.a.module.b["k"].acme_thing.t[0] (deposed object 0a1b2c3d):
        resource "acme_thing" "t" {
            id = "old"
        }

        Outputs:

        token = <sensitive>
        """)
    assert render_state(STATE, SCHEMAS, color=False, show_sensitive=True).count("hunter2") == 2


def test_a_module_without_resources_still_holds_its_children_in_json():
    [outer] = state_to_show_json(STATE, SCHEMAS)["values"]["root_module"]["child_modules"]
    assert outer.keys() == {"address", "child_modules"}
    current, deposed = outer["child_modules"][0]["resources"]
    assert (current["tainted"], current["index"], deposed["deposed_key"]) == (True, 0, "0a1b2c3d")
    assert current["sensitive_values"] == {"token": True}


def test_what_only_the_console_meets():
    shown = value([unknown(), secret("a"), value("b").marked(EPHEMERAL), "\x1b\n\r"])
    assert render_value(shown) == indented(r"""
        [
          (known after apply),
          (sensitive value),
          (ephemeral value),
          <<-EOT
          \u001b
          \r
          EOT,
        ]
        """)
