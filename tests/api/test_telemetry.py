import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from asyncengine import ApplyError, ConfigurationError, Engine, Halt
from asyncengine.backends import MemoryBackend
from tests.support.embedding import Recorder, configuration

pytestmark = pytest.mark.anyio

ITEM = configuration('resource "shop_item" "a" { name = "planted" }')


@pytest.fixture
def spans(monkeypatch):
    """Gives the finished spans by name. The global provider can be set only once, so it is left alone."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda: {each.name: each for each in exporter.get_finished_spans()}


async def apply(shop, **options):
    async with Engine(providers=shop.providers, **options) as engine:
        workspace = engine.workspace(ITEM, name="ada", backend=MemoryBackend())
        await workspace.apply(await workspace.plan())


async def test_spans_nest_from_the_caller_down_to_the_provider(shop, spans):
    async def creating(item, context):
        trace.get_tracer("provider").start_span("POST").end()

    shop.creating = creating
    with trace.get_tracer("host").start_as_current_span("request"):
        await apply(shop, telemetry=True)
    names = {span.context.span_id: name for name, span in spans().items()}
    assert {name: span.parent and names[span.parent.span_id] for name, span in spans().items()} == {
        "request": None,
        "asyncengine plan": "request",
        "plan shop_item": "asyncengine plan",
        "asyncengine apply": "request",
        "create shop_item": "asyncengine apply",
        "POST": "create shop_item",
    }
    assert spans()["asyncengine apply"].attributes["asyncengine.workspace"] == "ada"
    assert spans()["create shop_item"].attributes["asyncengine.resource.address"] == "shop_item.a"
    assert all(span.status.is_ok and "planted" not in span.to_json() for span in spans().values())


async def test_a_failure_is_marked_without_its_text(shop, spans):
    async def creating(item, context):
        raise ValueError(item.name)

    shop.creating = creating
    with pytest.raises(ApplyError, match="planted"):
        await apply(shop, telemetry=True)
    failed = {name for name, span in spans().items() if not span.status.is_ok}
    assert failed == {"asyncengine apply", "create shop_item"}
    assert all("planted" not in span.to_json() for span in spans().values())


async def test_a_prevented_step_is_skipped_and_not_failed(shop, spans):
    with pytest.raises(ApplyError):
        await apply(shop, telemetry=True, hooks=[Recorder("pre_apply", Halt())])
    assert spans()["create shop_item"].attributes["asyncengine.skipped"]
    assert spans()["create shop_item"].status.is_ok


async def test_there_are_no_spans_unless_asked_for(shop, spans):
    await apply(shop)
    assert spans() == {}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(ConfigurationError, match=r"asyncengine\[otel\]"):
        Engine(telemetry=True)
