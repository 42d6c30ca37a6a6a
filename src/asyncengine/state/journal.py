"""The journal: what a run has done since the state was last written in full.

A journal is only ever created, appended to and removed, and one run writes it. Each append is one
line: the CRC-32 of a JSON array of records, a space, and that array. The first record is a `Start`.
"""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from asyncengine.addresses import ObjectAddress, parse_instance
from asyncengine.errors import AsyncEngineError, StateError
from asyncengine.state.file import read_json
from asyncengine.state.model import Doubt, StoredObject, Updates
from asyncengine.state.objects import format_provider_address, object_from_json, object_to_json
from asyncengine.values.json_codec import dumps

JOURNAL_VERSION: Final = 1


class Revision(NamedTuple):
    """Identifies one full write of a state. The default stands for no state at all."""

    lineage: str = ""
    serial: int = 0
    digest: str = ""


def digest_of(data: bytes | None) -> str:
    return hashlib.sha256(data).hexdigest() if data else ""


class Start(NamedTuple):
    """The state that the journal builds on, and the older journals whose content it has taken over."""

    base: Revision
    replaces: Sequence[str]
    doubts: Sequence[Doubt]


class Begin(NamedTuple):
    address: ObjectAddress
    action: str


class Cancel(NamedTuple):
    address: ObjectAddress


class Update(NamedTuple):
    updates: Updates
    finishes: ObjectAddress | None = None


class Settle(NamedTuple):
    addresses: Sequence[ObjectAddress]


class Checkpoint(NamedTuple):
    """A state that holds all that came before is about to be written."""

    revision: Revision


Record = Start | Begin | Cancel | Update | Settle | Checkpoint


@dataclass(slots=True)
class Calls:
    """The provider calls without a known outcome. A run and its replay keep them by the same rules."""

    intents: dict[ObjectAddress, str] = field(default_factory=dict)  # this run's
    doubts: dict[ObjectAddress, str] = field(default_factory=dict)  # earlier runs'

    def follow(self, record: Record) -> None:
        if isinstance(record, Begin):
            self.intents[record.address] = record.action
        elif isinstance(record, Update) and record.finishes:
            self.intents.pop(record.finishes, None)
            # A call that failed, perhaps because the object exists already, clears nothing up.
            if record.updates:
                self.doubts.pop(record.finishes, None)
        elif isinstance(record, Cancel):
            self.intents.pop(record.address, None)
        elif isinstance(record, Settle):
            for address in record.addresses:
                self.doubts.pop(address, None)
        elif isinstance(record, Start):
            self.doubts.update((doubt.address, doubt.action) for doubt in record.doubts)


def as_doubts(calls: dict[ObjectAddress, str]) -> list[Doubt]:
    return [Doubt(address, action) for address, action in calls.items()]


@dataclass(slots=True)
class Journal:
    """What a journal's records add up to."""

    start: Start | None = None
    checkpoint: Revision | None = None
    updates: dict[ObjectAddress, StoredObject | None] = field(default_factory=dict)
    calls: Calls = field(default_factory=Calls)
    damaged: bool = False

    def follow(self, record: Record) -> None:
        self.calls.follow(record)
        if isinstance(record, Update):
            self.updates.update(record.updates)
        elif isinstance(record, Start):
            self.start = record
        elif isinstance(record, Checkpoint):
            self.checkpoint = record.revision


def encode_records(records: Iterable[Record]) -> bytes:
    text = dumps(list(map(_record_to_json, records))).encode(errors="backslashreplace")
    return b"%08x %b\n" % (zlib.crc32(text), text)


def decode_journal(data: bytes, name: str) -> Journal:
    """A broken last line is an append that never finished, so nobody relied on it: it is dropped."""
    journal = Journal()
    lines = data.splitlines()
    for number, line in enumerate(lines, 1):
        checksum, _, text = line.partition(b" ")
        if checksum != b"%08x" % zlib.crc32(text):
            journal.damaged |= number < len(lines)
            continue
        try:
            for record in read_json(text):
                journal.follow(_record_from_json(record, name))
        except _UnknownVersionError:
            raise
        except (ValueError, LookupError, TypeError, AsyncEngineError):
            journal.damaged = True
        journal.damaged |= journal.start is None
    return journal


class _UnknownVersionError(StateError):
    pass


def _record_to_json(record: Record) -> dict[str, Any]:
    if isinstance(record, Begin):
        return {"begin": _address_to_json(record.address), "action": record.action}
    if isinstance(record, Update):
        updates = [[_address_to_json(at), _object_to_json(stored)] for at, stored in record.updates.items()]
        return {"update": updates, "finishes": record.finishes and _address_to_json(record.finishes)}
    if isinstance(record, Cancel):
        return {"cancel": _address_to_json(record.address)}
    if isinstance(record, Settle):
        return {"settle": list(map(_address_to_json, record.addresses))}
    if isinstance(record, Checkpoint):
        return {"checkpoint": record.revision._asdict()}
    return {
        "journal": JOURNAL_VERSION,
        "base": record.base._asdict(),
        "replaces": list(record.replaces),
        "doubts": [[_address_to_json(doubt.address), doubt.action] for doubt in record.doubts],
    }


def _record_from_json(record: Any, name: str) -> Record:
    if "begin" in record:
        return Begin(_address_from_json(record["begin"]), record["action"])
    if "update" in record:
        updates = {_address_from_json(at): new and object_from_json(new) for at, new in record["update"]}
        return Update(updates, record["finishes"] and _address_from_json(record["finishes"]))
    if "cancel" in record:
        return Cancel(_address_from_json(record["cancel"]))
    if "settle" in record:
        return Settle(list(map(_address_from_json, record["settle"])))
    if "checkpoint" in record:
        return Checkpoint(Revision(**record["checkpoint"]))
    if record["journal"] != JOURNAL_VERSION:
        raise _UnknownVersionError.of(
            "Unsupported journal format version",
            f"{name} has format version {record['journal']}, and was left as it is. It may hold resources "
            "that the state lacks: recover it with the release that wrote it.",
        )
    doubts = [Doubt(_address_from_json(at), action) for at, action in record["doubts"]]
    return Start(Revision(**record["base"]), record["replaces"], doubts)


def _object_to_json(stored: StoredObject | None) -> dict[str, Any] | None:
    if stored is None:
        return None
    return object_to_json(stored, {"provider": format_provider_address(stored.provider, stored.provider_key)})


def _address_to_json(address: ObjectAddress) -> str | list[str]:
    return [str(address.instance), address.deposed] if address.deposed else str(address.instance)


def _address_from_json(written: Any) -> ObjectAddress:
    instance, deposed = (written, None) if isinstance(written, str) else written
    return ObjectAddress(parse_instance(instance), deposed)
