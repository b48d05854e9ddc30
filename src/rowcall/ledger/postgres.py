"""How far each Postgres source has been synced, and what its tables looked like then."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import json

from rowcall.core.column_types import ColumnType
from rowcall.core.relation import Relation
from rowcall.ledger.state import get_state
from rowcall.ledger.tables import is_one_of, names_of
from rowcall.warehouse.interface import Sql

_NAME_LENGTH = 63


@dataclass(frozen=True)
class Origin:
    """Where a position holds. A server's copies and standbys share its identifier."""

    system_identifier: int
    database_oid: int
    database: str
    timeline: int


@dataclass(frozen=True)
class Marker:
    """An empty transaction that a sync commits after it takes its snapshot.

    A log that has this very commit has all that the snapshot saw, so it is the history that was synced.
    """

    commit_lsn: int
    xid: int
    commit_time: int


@dataclass(frozen=True)
class Position:
    lsn: int
    """Every commit before this place in the log is applied."""
    ahead: frozenset[int] = frozenset()
    """So are the commits at these later places."""
    marker: Marker | None = None
    """It lies at or after `lsn`. A position from format 1 has none."""


@dataclass(frozen=True)
class SyncedColumn:
    number: int
    name: str
    raw_name: str
    type: ColumnType
    """In the raw table, unless it had to become text."""
    type_oid: int
    element: ColumnType | None = None
    is_generated: bool = False
    version: str = ""
    """Changes with any DDL on the column."""
    type_versions: tuple[str, ...] = ()
    """One for each label of the enums in its type, and one for each composite type."""
    is_hashed: bool = False


@dataclass(frozen=True)
class Outline:
    """What a table's `shape` is a hash of, for telling what DDL has done to it."""

    oid: int
    key: tuple[str, ...]
    columns: tuple[SyncedColumn, ...]
    excluded: dict[str, int]
    files: tuple[int, ...]
    """Those of its `parts`, in the order of their OIDs."""
    identity: str = ""
    """Names its key's constraint, and its entry in the publication."""


@dataclass(frozen=True)
class SyncedTable:
    schema: str
    name: str
    shape: str | None
    """None once the position has moved on without this table."""
    parts: dict[int, str]
    types: dict[str, str]
    text_columns: frozenset[str]
    excluded: dict[str, int]
    fingerprint: str | None
    """Of a table that is read and compared."""
    open_writers: frozenset[int] = frozenset()
    """Transactions that wrote to it before it was published, and were still open. The log lacks those writes."""
    outline: Outline | None = None
    """An entry from before format 11 has none."""
    pages_read: int | None = None
    """Of a table whose first sync is under way: its rows below this page are in the warehouse."""


@dataclass(frozen=True)
class SyncState:
    position: Position | None = None
    version: int = 0
    is_first_sync_done: bool = False
    tables: Mapping[Relation, SyncedTable] = field(default_factory=dict)
    origin: Origin | None = None
    problems: tuple[str, ...] = ()
    clock: datetime | None = None
    """The source's time that the raw tables show. It outlasts the position."""
    loading: Mapping[Relation, SyncedTable] = field(default_factory=dict)
    """The tables whose first sync has got only part of the way. They are not among `tables`."""


def lsn_text(position: int) -> str:
    """Spells a position in the log as Postgres does."""
    return f"{position >> 32:X}/{position & 0xFFFFFFFF:X}"


def slot_name(db: Sql, source: str) -> str:
    """The ledger's random id keeps two warehouses from ever sharing a slot."""
    name = f"rowcall_{str(get_state(db, 'id'))[:16]}_{source}"
    if len(name) > _NAME_LENGTH:
        return name[: _NAME_LENGTH - 8] + hashlib.sha256(name.encode()).hexdigest()[:8]
    return name


def sources_with_slots(db: Sql) -> list[str]:
    return [
        row[0]
        for row in db.landing.rows("select source from rowcall.postgres_positions where lsn is not null order by 1")
    ]


def read_version(db: Sql, source: str) -> int:
    return int(db.landing.value("select version from rowcall.postgres_positions where source = ?", [source]) or 0)


def read_state(db: Sql, source: str) -> SyncState:
    """The version is read first, so a commit in between fails the next check of it."""
    columns = "lsn, ahead, marker, version, is_whole, origin, problems, clock"
    rows = db.landing.rows(f"select {columns} from rowcall.postgres_positions where source = ?", [source])
    if not rows:
        return SyncState()
    lsn, ahead, marker, version, is_whole, origin, problems, clock = rows[0]
    marker = json.decode(marker, type=Marker) if marker else None
    entries = db.landing.rows(
        "select schema_name, table_name, description from rowcall.postgres_tables where source = ?", [source]
    )
    known = {Relation(schema, name): json.decode(text, type=SyncedTable) for schema, name, text in entries}
    return SyncState(
        None if lsn is None else Position(int(lsn), json.decode(ahead, type=frozenset[int]), marker),
        int(version),
        bool(is_whole),
        {table: entry for table, entry in known.items() if entry.pages_read is None},
        json.decode(origin, type=Origin) if origin else None,
        json.decode(problems or "[]", type=tuple[str, ...]),
        clock,
        {table: entry for table, entry in known.items() if entry.pages_read is not None},
    )


def write_state(db: Sql, source: str, before: SyncState, after: SyncState) -> None:
    """Call it in the transaction that writes the rows."""
    db.landing.execute("delete from rowcall.postgres_positions where source = ?", [source])
    position = {
        "source": source,
        "slot": slot_name(db, source),
        "lsn": after.position and after.position.lsn,
        "ahead": _json(after.position.ahead if after.position else []),
        "marker": _json(after.position.marker) if after.position and after.position.marker else None,
        "version": after.version,
        "is_whole": after.is_first_sync_done,
        "origin": _json(after.origin) if after.origin else None,
        "problems": _json(list(map(str, after.problems))),
        "clock": after.clock,
    }
    db.landing.insert(Relation("rowcall", "postgres_positions"), [position])
    old, new = {**before.tables, **before.loading}, {**after.tables, **after.loading}
    if stale := [table for table, entry in old.items() if new.get(table) != entry]:
        db.landing.execute(
            f"delete from rowcall.postgres_tables where source = ? and {is_one_of(stale)}", [source, *names_of(stale)]
        )
    entries = [
        {"source": source, "schema_name": table.schema, "table_name": table.name, "description": _json(entry)}
        for table, entry in new.items()
        if old.get(table) != entry
    ]
    db.landing.insert(Relation("rowcall", "postgres_tables"), entries)


def _json(value: object) -> str:
    return json.encode(value).decode()


def forget_position(db: Sql, source: str) -> None:
    forgotten = "lsn = null, marker = null, problems = null, version = version + 1"
    db.landing.execute(f"update rowcall.postgres_positions set {forgotten} where source = ?", [source])


def hide_loads(db: Sql, source: str) -> None:
    """Makes the source count as one that has no data yet."""
    db.landing.execute("update rowcall.source_tables set loaded_at = null where source = ?", [source])
