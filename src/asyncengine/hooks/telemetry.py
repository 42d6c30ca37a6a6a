"""OpenTelemetry spans for runs and resources.

A span holds addresses and names only. Not even an error's text goes in: a provider may quote an attribute.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from asyncengine.addresses import ObjectAddress
from asyncengine.errors import ConfigurationError
from asyncengine.graph.stop import Stopped
from asyncengine.version import VERSION


class Telemetry:
    """Each span is the current one while it lasts, so a Python provider's own spans nest inside it."""

    def __init__(self) -> None:
        try:
            from opentelemetry import trace
        except ImportError:
            detail = 'Install the extra: pip install "asyncengine[otel]".'
            raise ConfigurationError.of("Telemetry needs OpenTelemetry", detail) from None
        self._tracer = trace.get_tracer("asyncengine", VERSION)
        self._error = trace.StatusCode.ERROR

    def run(self, operation: str, workspace: str, run_id: str) -> AbstractContextManager[None]:
        attributes = {"operation": operation, "workspace": workspace, "run.id": run_id}
        return self._span(f"asyncengine {operation}", attributes)

    def resource(self, step: str, address: ObjectAddress) -> AbstractContextManager[None]:
        type = address.instance.resource.type
        attributes = {"resource.step": step, "resource.type": type, "resource.address": str(address)}
        return self._span(f"{step} {type}", attributes)

    @contextmanager
    def _span(self, name: str, attributes: Mapping[str, str]) -> Iterator[None]:
        with self._tracer.start_as_current_span(
            name,
            attributes={f"asyncengine.{key}": text for key, text in attributes.items()},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Stopped:
                span.set_attribute("asyncengine.skipped", True)
                raise
            except BaseException as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(self._error)
                raise
