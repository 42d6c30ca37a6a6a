"""Planning, on behalf of a workspace."""

from collections.abc import Iterable
from typing import Any, TypedDict

from asyncengine.addresses import Mode, parse_instance, parse_target
from asyncengine.api.arguments import each_a, require
from asyncengine.api.operation import Operation
from asyncengine.api.plan import Plan
from asyncengine.backends.session import Session
from asyncengine.errors import ConfigurationError, PlanError
from asyncengine.operations.applying.applier import require_order
from asyncengine.operations.planning.options import PlanOptions
from asyncengine.operations.planning.planner import make_plan
from asyncengine.plans.model import PlanMode
from asyncengine.values.value import Value


class PlanArguments(TypedDict, total=False):
    mode: PlanMode
    refresh: bool
    targets: Iterable[str] | None
    excludes: Iterable[str]
    replace: Iterable[str]


def plan_options(
    *,
    mode: PlanMode = "normal",
    refresh: bool = True,
    targets: Iterable[str] | None = None,
    excludes: Iterable[str] = (),
    replace: Iterable[str] = (),
) -> PlanOptions:
    require("refresh", refresh, bool, "True or False")
    options = PlanOptions(
        mode,
        refresh,
        () if targets is None else tuple(map(parse_target, each_a("targets", targets, str, "addresses"))),
        tuple(map(parse_target, each_a("excludes", excludes, str, "addresses"))),
        frozenset(map(parse_instance, each_a("replace", replace, str, "addresses"))),
    )
    if targets is not None and not options.targets:
        # A filter that happens to match nothing must not destroy everything.
        raise ConfigurationError.of("No targets", "The list is empty. To select everything, leave it out.")
    if any(address.resource.mode is not Mode.MANAGED for address in options.replace):
        raise ConfigurationError.of("Invalid plan options", "Only a managed resource can be replaced.")
    options.check()
    return options


def fingerprint(session: Session) -> str:
    """A call in doubt counts as a change: whoever approved the plan was not told of it."""
    return " ".join(
        [session.fingerprint, *sorted(f"{doubt.address}:{doubt.action}" for doubt in session.doubts)]
    )


async def prepare(operation: Operation, options: PlanOptions) -> dict[str, Value]:
    """Loads the configuration, and gives the root variables."""
    configuration = await operation.load()
    if not configuration.sources and options.mode != "destroy":
        detail = f"{operation.directory} has no .tf or .tofu files. To remove everything, use destroy."
        raise ConfigurationError.of("No configuration files", detail)
    return await operation.variables(configuration.root.variables)


async def plan_in(
    operation: Operation, session: Session, variables: dict[str, Value], options: PlanOptions, backend: Any
) -> Plan:
    data = await make_plan(
        operation.runtime,
        operation.configuration,
        session.state,
        variables,
        options,
        fingerprint=fingerprint(session),
        backend=backend,
        provider_versions=operation.provider_versions,
    )
    return Plan(data)


async def plan(operation: Operation, options: PlanOptions) -> Plan:
    variables = await prepare(operation, options)
    backend, saved = await operation.backend()
    async with operation.session("OperationTypePlan", write=False, backend=backend) as session:
        made = await plan_in(operation, session, variables, options, saved)
    await require_order(operation.runtime, made._data)
    return made


def require_own_plan(operation: Operation, plan: Plan) -> None:
    if plan._data.workspace != operation.settings.name:
        detail = f'It was made for "{plan._data.workspace}", and this is "{operation.settings.name}".'
        raise PlanError.of("The plan is for another workspace", detail)
    # All empty states look alike, so staleness would not show that this is another one.
    is_first = plan._data.base_fingerprint == "empty"
    if is_first and plan._data.backend is None and operation.settings.backend is None:
        detail = "It was made in a workspace that was given backend=. Apply it in one with the same."
        raise PlanError.of("The plan is for another backend", detail)


async def is_stale(operation: Operation, plan: Plan) -> bool:
    require_own_plan(operation, plan)
    backend, _ = await operation.backend(plan._data.backend)
    async with operation.session("read", write=False, lock=False, backend=backend) as session:
        return fingerprint(session) != plan._data.base_fingerprint
