"""show and output."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from asyncengine.cli.command import UsageError, command
from asyncengine.cli.options import Flag

if TYPE_CHECKING:
    from asyncengine.cli.invocation import Invocation
    from asyncengine.plans.model import PlanData
    from asyncengine.state.model import State, StoredOutput
    from asyncengine.values.value import Value

_SHOW_A_PLAN = 'The JSON of a saved plan has the configuration under "configuration".'


@command("show", ["json", "show_sensitive"], refused={"-config": _SHOW_A_PLAN, "-module": _SHOW_A_PLAN})
async def show(
    cli: "Invocation",
    file: Annotated[str | None, typer.Argument(metavar="[FILE]")] = None,
    *,
    plan: Annotated[str | None, Flag("Show this saved plan.", "FILE")] = None,
    state: Annotated[bool, Flag("Show the current state, as is the default.")] = False,
) -> None:
    """Show the state, a saved plan or a state file."""
    from asyncengine.plans.file import decode_plan, is_plan_file
    from asyncengine.state.file import decode_state

    if (file is not None) + (plan is not None) + state > 1:
        raise UsageError("Give only one of -state, -plan and a file.")
    name = file if plan is None else plan
    if name is None:
        await _show_state(cli, await cli.tools.state())
        return
    data = await cli.read(name)
    if plan is not None or is_plan_file(data) or data.startswith(b"PK"):  # OpenTofu's plans are zip files.
        _show_plan(cli, decode_plan(data, name))
    else:
        await _show_state(cli, decode_state(data, name))


def _show_plan(cli: "Invocation", plan: "PlanData") -> None:
    from asyncengine.views.plan_json import plan_to_json
    from asyncengine.views.plan_text import render_plan

    if cli.options.json:
        cli.write_json(plan_to_json(plan))
    else:
        cli.write(render_plan(plan, color=cli.view.color, show_sensitive=cli.options.show_sensitive))


async def _show_state(cli: "Invocation", state: "State") -> None:
    from asyncengine.views.state_json import state_to_show_json
    from asyncengine.views.state_text import render_state

    schemas = await cli.tools.schemas(state) if state.objects else {}
    if cli.options.json:
        cli.write_json(state_to_show_json(state, schemas))
    else:
        cli.write(
            render_state(state, schemas, color=cli.view.color, show_sensitive=cli.options.show_sensitive)
        )


@command("output", ["json", "show_sensitive", "state"])
async def output(
    cli: "Invocation",
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    *,
    raw: Annotated[bool, Flag("Print one string, number or bool, with nothing around it.")] = False,
) -> None:
    """Show the root module's outputs."""
    from asyncengine.diagnostics import did_you_mean
    from asyncengine.errors import StateError
    from asyncengine.values.json_codec import to_plain_json
    from asyncengine.views.value_text import render_value

    if raw and (cli.options.json or name is None):
        raise UsageError("-raw needs the name of an output, and excludes -json.")
    outputs = (await cli.tools.state()).outputs
    if name is None or not (outputs or cli.options.json):  # Scripts ask before the first apply, too.
        _all_outputs(cli, outputs)
    elif name not in outputs:
        detail = f"The state has no such output. A new one needs an apply first.{did_you_mean(name, outputs)}"
        raise StateError.of(f'Output "{name}" not found', detail)
    elif cli.options.json:
        cli.write_json(to_plain_json(outputs[name].value))
    else:
        cli.write(_raw(name, outputs[name].value) if raw else render_value(outputs[name].value) + "\n")


def _all_outputs(cli: "Invocation", outputs: Mapping[str, "StoredOutput"]) -> None:
    from asyncengine.diagnostics import warning
    from asyncengine.views.state_json import outputs_to_json
    from asyncengine.views.state_text import render_outputs

    if cli.options.json:
        cli.write_json(outputs_to_json(outputs), indent=2)
    elif outputs:
        cli.write(render_outputs(outputs, show_sensitive=cli.options.show_sensitive))
    else:
        cli.view.diagnostics([warning("No outputs found", "The state has none.")])


def _raw(name: str, value: "Value") -> str:
    from asyncengine.errors import StateError
    from asyncengine.values.convert import ConversionError, convert
    from asyncengine.values.types import STRING

    try:
        text = convert(value, STRING).data
    except ConversionError:
        text = None
    if not isinstance(text, str):
        detail = f'"{name}" is not a string, a number or a bool. Use -json.'
        raise StateError.of("Unsupported value for -raw", detail)
    return text
