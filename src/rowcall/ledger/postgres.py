"""How far each Postgres source has been synced, and what its tables looked like then."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import json

from rowcall.ledger.state import get_state
from rowcall.warehouse.interface import Relation, Session

_NAME_LENGTH = 63


@dataclass(frozen=True)
class Position:
    lsn: int
    """Every commit before this place in the log is applied."""
    ahead: frozenset[int] = frozenset()
    """So are the commits at these later places."""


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


@dataclass(frozen=True)
class SyncState:
    position: Position | None = None
    version: int = 0
    is_whole: bool = False
    tables: Mapping[Relation, SyncedTable] = field(default_factory=dict)


def slot_name(db: Session, source: str) -> str:
    """The ledger's random id keeps two warehouses from ever sharing a slot."""
    name = f"rowcall_{str(get_state(db, 'id'))[:16]}_{source}"
    if len(name) > _NAME_LENGTH:
        return name[: _NAME_LENGTH - 8] + hashlib.sha256(name.encode()).hexdigest()[:8]
    return name


def sources_with_slots(db: Session) -> list[str]:
    return [row[0] for row in db.rows("select source from rowcall.postgres_positions where lsn is not null order by 1")]


def read_version(db: Session, source: str) -> int:
    return int(db.value("select version from rowcall.postgres_positions where source = ?", [source]) or 0)


def read_state(db: Session, source: str) -> SyncState:
    """The version is read first, so a commit in between fails the next check of it."""
    rows = db.rows("select lsn, ahead, version, is_whole from rowcall.postgres_positions where source = ?", [source])
    if not rows:
        return SyncState()
    lsn, ahead, version, is_whole = rows[0]
    entries = db.rows(
        "select schema_name, table_name, description from rowcall.postgres_tables where source = ?", [source]
    )
    return SyncState(
        None if lsn is None else Position(int(lsn), json.decode(ahead, type=frozenset[int])),
        int(version),
        bool(is_whole),
        {Relation(schema, name): json.decode(text, type=SyncedTable) for schema, name, text in entries},
    )


def write_state(db: Session, source: str, before: SyncState, after: SyncState) -> None:
    """Call it in the transaction that writes the rows."""
    db.execute("delete from rowcall.postgres_positions where source = ?", [source])
    position = {
        "source": source,
        "slot": slot_name(db, source),
        "lsn": after.position and after.position.lsn,
        "ahead": json.encode(after.position.ahead if after.position else []).decode(),
        "version": after.version,
        "is_whole": after.is_whole,
    }
    db.insert(Relation("rowcall", "postgres_positions"), [position])
    if after.tables != before.tables:
        db.execute("delete from rowcall.postgres_tables where source = ?", [source])
        entries = [
            {"source": source, "schema_name": r.schema, "table_name": r.name, "description": json.encode(t).decode()}
            for r, t in after.tables.items()
        ]
        db.insert(Relation("rowcall", "postgres_tables"), entries)


def forget_position(db: Session, source: str) -> None:
    db.execute("update rowcall.postgres_positions set lsn = null, version = version + 1 where source = ?", [source])


def hide_loads(db: Session, source: str) -> None:
    """Makes the source count as one that has no data yet."""
    db.execute("update rowcall.source_tables set loaded_at = null where source = ?", [source])
