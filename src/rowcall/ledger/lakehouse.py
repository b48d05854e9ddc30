"""The ledger's record of the Delta tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from rowcall.config.lakehouse import LakehouseSettings
from rowcall.ledger.records import read_records, write_records
from rowcall.ledger.state import get_state, set_state, tick
from rowcall.warehouse.interface import Sql

_PURGE, _OUTAGE = "lakehouse_purge", "lakehouse_outage"


@dataclass(frozen=True)
class DeltaEntry:
    """`schema/lakehouse.sql` explains each field."""

    location: str
    url: str
    folder: str
    relation: str
    mark: str | None = None
    files: str | None = None
    order_by: str | None = None
    purged: str | None = None
    row_count: int | None = None
    written_at: datetime | None = None
    problem: str | None = None


def read_entries(db: Sql) -> list[DeltaEntry]:
    """Also those of a url that the target once had."""
    return read_records(db, "lakehouse", DeltaEntry)


def save_entries(db: Sql, entries: Iterable[DeltaEntry] = (), *, forgotten: Iterable[DeltaEntry] = ()) -> None:
    before = read_entries(db)
    after = {entry.location: entry for entry in (*before, *entries)}
    for entry in forgotten:
        after.pop(entry.location, None)
    write_records(db, "lakehouse", "location", before, after.values())


def unreached_lakehouses(db: Sql, settings: LakehouseSettings | None) -> list[str]:
    """The urls that have tables, and that the target's settings do not name, or not on this machine."""
    return sorted({entry.url for entry in read_entries(db) if not settings or entry.url != settings.url})


def request_purge(db: Sql) -> None:
    """Has every Delta table compared again, and its old files deleted. Call it once values have left the warehouse."""
    set_state(db, _PURGE, tick(db).isoformat())


def requested_purge(db: Sql) -> str | None:
    return get_state(db, _PURGE)


def read_outage(db: Sql) -> str | None:
    """Why the last run could not reach the lakehouse."""
    return get_state(db, _OUTAGE) or None


def set_outage(db: Sql, reason: str | None) -> None:
    if read_outage(db) != reason:
        set_state(db, _OUTAGE, reason or "")
