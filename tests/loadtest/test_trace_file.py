"""The sample is format version 1. People keep traces, so it must stay readable: never edit it."""

import json
from pathlib import Path

import pytest

from asyncengine import Trace
from tests.support.traces import small_trace

pytestmark = pytest.mark.anyio
SAMPLE = Path(__file__).parent / "samples/trace-v1.json"


async def test_version_1_is_read():
    assert await Trace.load(SAMPLE) == small_trace()


async def test_version_1_is_written(tmp_path):
    await small_trace().save(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text()) == json.loads(SAMPLE.read_text())
