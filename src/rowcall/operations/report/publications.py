"""A model's kept publications: how each differs from the one before, why, and how long it took to build."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from rowcall.core.wording import listed
from rowcall.ledger.publications import MEASURES, Address, PublicationLedger, Version
from rowcall.operations.history import summarise
from rowcall.operations.report.memo import Memo
from rowcall.transform.diff import compare
from rowcall.warehouse.interface import Session, WarehouseError

_MOST_COMPARED_ROWS = 1_000_000
_SECONDS_FOR_DIFFS = 10


@dataclass(frozen=True)
class Published:
    """A publication in which the model changed."""

    id: int
    at: datetime
    rows: int | None
    seconds: float | None
    anomalies: tuple[str, ...]
    """Those that were found in it, or in what it rests on."""
    difference: str
    causes: tuple[str, ...]


def read_publications(db: Session, memo: Memo) -> dict[str, list[Published]]:
    """By node, oldest first. The newest are compared first, and what time does not allow is left to the next report."""
    ledger, found = PublicationLedger.of(db), defaultdict[str, list[Published]](list)
    entries = {entry.node_id: entry for entry in reversed(ledger.addresses.values()) if entry.node_id}
    changes, last = [], dict[str, Version]()
    for publication, summary in zip(ledger.publications, summarise(ledger), strict=True):
        ids, measures = publication.version_ids, json.loads(publication.cause).get(MEASURES, {})
        for id, entry in entries.items():
            if (version := ledger.versions.get(ids.get(entry.address, 0))) and version != last.get(id):
                changes.append((id, summary, last.get(id), version, measures.get(id, {})))
                last[id] = version
    deadline = time.monotonic() + _SECONDS_FOR_DIFFS
    for id, summary, old, new, measured in reversed(changes):
        inputs = old and old.checksum, new.checksum, entries[id].row_keys
        difference = old and memo.get(inputs, str, partial(_compare, db, entries[id], old, new, deadline))
        facts = new.row_count, measured.get("seconds"), tuple(measured.get("anomalies", ()))
        text = difference or _by_counts(old, new)
        found[id].insert(0, Published(summary.id, summary.published_at, *facts, text, tuple(summary.causes)))
    return found


def _compare(db: Session, entry: Address, old: Version, new: Version, deadline: float) -> str | None:
    is_small = max(old.row_count or 0, new.row_count or 0) <= _MOST_COMPARED_ROWS
    if old.rows and new.rows and is_small and time.monotonic() < deadline:
        with suppress(WarehouseError):
            diff = compare(db, old.rows, new.rows, json.loads(entry.row_keys or "[]"))
            parts = [f"{diff.added:,} added, {diff.removed:,} removed, {diff.changed:,} changed"]
            parts += [f"columns {listed(diff.column_changes)}"] if diff.column_changes else []
            parts += [f"in sum {listed([f'{each.column} {each.change}' for each in diff.sums])}"] if diff.sums else []
            return "; ".join(parts)
    return None


def _by_counts(old: Version | None, new: Version) -> str:
    if not old:
        return "the oldest saved version"
    if old.row_count is None or new.row_count is None:
        return "another definition"
    return f"{new.row_count - old.row_count:+,} in its number of rows; `rowcall diff` compares them"
