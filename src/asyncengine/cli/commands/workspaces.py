"""workspace and its subcommands."""

from typing import TYPE_CHECKING, Annotated

import typer

from asyncengine.cli.command import command
from asyncengine.cli.options import LOCKING, Flag

if TYPE_CHECKING:
    from asyncengine.cli.invocation import Invocation

Name = Annotated[str, typer.Argument(metavar="NAME")]


@command("workspace list")
async def list_(cli: "Invocation") -> None:
    """List the workspaces."""
    for name in await cli.tools.workspaces():
        cli.view.say(f"{'*' if name == cli.workspace.name else ' '} {name}")
    cli.write("\n")


@command("workspace show")
async def show(cli: "Invocation") -> None:
    """Print the selected workspace's name."""
    cli.view.say(cli.workspace.name)


@command("workspace new", LOCKING)
async def new(
    cli: "Invocation",
    name: Name,
    *,
    state: Annotated[str | None, Flag("Start with a copy of this state.", "FILE")] = None,
) -> None:
    """Create a workspace, and select it."""
    from asyncengine.cli.selection import check_selectable, select_workspace
    from asyncengine.state.file import decode_state

    check_selectable(name)
    await cli.tools.create_workspace(name, decode_state(await cli.read(state), state) if state else None)
    select_workspace(cli.options.directory, name)
    cli.view.say(f'Created and switched to workspace "{name}"!')


@command("workspace select")
async def select(
    cli: "Invocation", name: Name, *, or_create: Annotated[bool, Flag("Create it if it is missing.")] = False
) -> None:
    """Select a workspace."""
    from asyncengine.cli.selection import check_selectable, select_workspace
    from asyncengine.diagnostics import did_you_mean
    from asyncengine.errors import StateError

    check_selectable(name)
    names = await cli.tools.workspaces()
    if name in names:
        select_workspace(cli.options.directory, name)
        cli.view.say(f'Switched to workspace "{name}".')
    elif or_create:
        await new.function(cli, name)
    else:
        detail = (
            f'The workspace "{name}" does not exist. -or-create would make it.{did_you_mean(name, names)}'
        )
        raise StateError.of("No such workspace", detail)


@command("workspace delete", LOCKING)
async def delete(
    cli: "Invocation",
    name: Name,
    *,
    force: Annotated[bool, Flag("Even if it holds objects, which are then forgotten.")] = False,
) -> None:
    """Delete a workspace."""
    from asyncengine.errors import StateError

    if name == cli.workspace.name:
        raise StateError.of("The workspace is selected", f'Select another one before deleting "{name}".')
    await cli.tools.delete_workspace(name, force=force)
    cli.view.say(f'Deleted workspace "{name}"!')
