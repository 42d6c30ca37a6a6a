"""Code of the host program that watches a run, and can halt it."""

from asyncengine.hooks.events import ChangeEvent, InstallEvent, PlanEvent, ProvisionerEvent, ResourceEvent


class Halt(Exception):
    """Raised by a hook, with a reason, to stop the run cleanly. A `pre_` hook also prevents its step."""


class Hook:
    """Override what you need. A step waits for its hooks, and hooks of different resources overlap.

    Any other exception counts as a `Halt`. Either way, what has been done is saved.
    """

    async def pre_refresh(self, event: ResourceEvent) -> None:
        """Before an object, or a data source during a plan, is read."""

    async def post_refresh(self, event: ResourceEvent) -> None:
        """After it was read."""

    async def pre_import(self, event: ResourceEvent) -> None:
        """Before an object is looked up by its import id."""

    async def post_import(self, event: ResourceEvent) -> None:
        """After it was looked up."""

    async def pre_diff(self, event: ResourceEvent) -> None:
        """Before an instance's change is planned."""

    async def post_diff(self, event: ChangeEvent) -> None:
        """With the planned change; not called if none could be planned."""

    async def review_plan(self, event: PlanEvent) -> None:
        """With the whole plan, before an apply has any side effect. Halting vetoes it."""

    async def pre_apply(self, event: ChangeEvent) -> None:
        """Before a create, update, delete, forget or deferred read."""

    async def post_apply(self, event: ChangeEvent) -> None:
        """After it, and its provisioners. `change.after` is the object as it is now."""

    async def pre_provision(self, event: ResourceEvent) -> None:
        """Before the first of an instance's provisioners."""

    async def post_provision(self, event: ResourceEvent) -> None:
        """After the last of them."""

    async def pre_provisioner_step(self, event: ProvisionerEvent) -> None:
        """Before one provisioner."""

    async def post_provisioner_step(self, event: ProvisionerEvent) -> None:
        """After it."""

    async def provisioner_output(self, event: ProvisionerEvent) -> None:
        """With each line that it prints, unless its arguments are sensitive or ephemeral."""

    async def state_update(self, event: ResourceEvent) -> None:
        """After an instance's new state is safely stored."""

    async def install_progress(self, event: InstallEvent) -> None:
        """While `init` installs providers and modules."""
