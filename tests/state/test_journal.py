import json
import zlib
from pathlib import Path

import pytest

from asyncengine.errors import StateError
from asyncengine.state.file import encode_state
from asyncengine.state.journal import Begin, Revision, Start, Update, digest_of, encode_records
from asyncengine.state.model import State, StoredJournal
from asyncengine.state.recovery import recover
from tests.support.states import at, thing

SAMPLE = (Path(__file__).parent / "samples/version-1.journal").read_bytes()
BASE = encode_state(State("ours", 3, {at("a"): thing()}))


def recovered(state, *journals):
    stored = [StoredJournal(f"{number}", "the journal", data, False) for number, data in enumerate(journals)]
    return recover(state, "the state", stored)


def on_base(*records):
    return encode_records([Start(Revision("ours", 3, digest_of(BASE)), (), ()), *records])


def test_the_sample_of_version_1():
    result = recovered(None, SAMPLE)
    current, deposed = at('a["k"]'), at('a["k"]', "0badcafe")
    assert result.state.objects == {current: thing("new", tainted=True), deposed: thing("old")}
    assert result.doubts == {at("earlier"): "create", deposed: "delete"}


def test_a_torn_last_line_counts_as_never_written():
    for length in range(len(SAMPLE)):
        whole_lines = SAMPLE[: SAMPLE.rfind(b"\n", 0, length + 1) + 1]
        torn, clean = recovered(None, SAMPLE[:length]), recovered(None, whole_lines)
        assert (torn.state, torn.doubts, torn.unfitting) == (clean.state, clean.doubts, [])


def test_damage_before_the_end_is_reported_and_nothing_is_applied():
    result = recovered(None, SAMPLE.replace(b'"new"', b'"mew"'))
    assert (result.state, result.unfitting, result.absorbed) == (State(), ["0"], [])
    assert "it is damaged" in result.warnings[0].detail


def test_a_newer_journal_is_refused():
    text = b'[{"journal":2}]'
    with pytest.raises(StateError, match="the journal has format version 2"):
        recovered(None, b"%08x %b\n" % (zlib.crc32(text), text))


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (State("ours", 4), "began at serial 3"),
        (State("ours", 3), "another run has changed"),
        (State("theirs", 3, {at("a"): thing()}), "another lineage"),
    ],
)
def test_a_journal_of_another_state_is_reported_with_what_it_holds(state, reason):
    result = recovered(encode_state(state), on_base(Update({at("b"): thing()}), Begin(at("c"), "create")))
    assert (result.state, result.unfitting) == (state, ["0"])
    [warning] = result.warnings
    assert all(part in warning.detail for part in (reason, "terraform_data.b", "terraform_data.c"))


def test_a_reformatted_state_still_fits():
    reformatted = json.dumps(json.loads(BASE), indent=2).replace("\n", "\r\n").encode()
    assert at("b") in recovered(reformatted, on_base(Update({at("b"): thing()}))).state.objects


def test_doubts_outlast_another_programs_write():
    result = recovered(encode_state(State("ours", 9)), on_base(Begin(at("c"), "create")))
    assert (result.doubts, result.unfitting) == ({at("c"): "create"}, [])


def test_of_two_journals_that_disagree_one_is_reported():
    result = recovered(BASE, *(on_base(Update({at(name): thing(id)})) for name, id in ("b1", "c1", "b2")))
    assert (result.absorbed, result.unfitting, result.state.objects[at("b")]) == (
        ["0", "1"],
        ["2"],
        thing("1"),
    )
