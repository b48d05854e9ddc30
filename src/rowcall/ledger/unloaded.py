"""The ledger's record of unloaded files, and what an unload reads and changes of the others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from rowcall.ledger.files import FileEntry, add_entries
from rowcall.ledger.records import add_records, read_records
from rowcall.warehouse.interface import Sql

_OF_TABLE = "source = ? and table_name = ?"
_BAD_ROW = "source, table_name, file, line, reason, record, quarantined_at"


@dataclass(frozen=True)
class UnloadedFile:
    """`schema/unloaded_files.sql` explains each field."""

    file: str
    version: str
    modified: datetime
    size: int
    checksum: str | None
    first_seen: datetime | None
    loaded_at: datetime | None
    unloaded_at: datetime | None
    rows_loaded: int
    rows_quarantined: int
    with_folder: bool

    @property
    def entry(self) -> FileEntry:
        version = (self.file, self.version, self.modified, self.size)
        return FileEntry(*version, status="removed", checksum=self.checksum, first_seen=self.first_seen)


@dataclass(frozen=True)
class FileVersion:
    """What a path holds or once held."""

    entry: FileEntry
    overwritten_at: datetime | None = None


@dataclass(frozen=True)
class Commit:
    at: datetime
    rows_inserted: int
    rows_displaced: int


def read_unloaded(db: Sql, source: str, table: str) -> list[UnloadedFile]:
    return read_records(
        db, "unloaded_files", UnloadedFile, f"where {_OF_TABLE} order by file, modified", [source, table]
    )


def add_unloaded(db: Sql, source: str, table: str, files: Collection[UnloadedFile]) -> None:
    add_records(db, "unloaded_files", files, source=source, table_name=table)


def unloaded_spans(db: Sql) -> list[tuple[str, str, datetime, datetime]]:
    """By source and table, each time during which it held rows of a file that is now unloaded."""
    return db.cached("unloaded_files").rows(
        "select distinct source, table_name, loaded_at, unloaded_at from rowcall.unloaded_files"
        " where loaded_at is not null and unloaded_at is not null"
    )


def read_earlier_versions(db: Sql, source: str, table: str) -> list[FileVersion]:
    """Of all its paths, the oldest first."""
    rows = db.landing.rows(
        "select overwritten_at, checksum, first_seen, file, version, first_modified, size, status, null, settings,"
        " rows_read, rows_loaded, rows_quarantined, lines_skipped from rowcall.overwritten_files"
        f" where {_OF_TABLE} and overwritten_at is not null order by overwritten_at",
        [source, table],
    )
    return [
        FileVersion(FileEntry(*facts, checksum=checksum, first_modified=facts[2], first_seen=seen), at)  # type: ignore[misc]
        for at, checksum, seen, *facts in rows
    ]


def commit_since(db: Sql, source: str, table: str, moment: datetime) -> Commit | None:
    """The first load of the table at or after that moment."""
    rows = db.landing.rows(
        "select loaded_at, rows_inserted, rows_updated + rows_deleted from rowcall.loads"
        f" where {_OF_TABLE} and loaded_at >= ? order by loaded_at limit 1",
        [source, table, moment],
    )
    return Commit(*rows[0]) if rows else None


def count_reads(db: Sql, source: str, table: str) -> int:
    """Of files, by all the table's loads."""
    return int(
        db.landing.value(f"select coalesce(sum(files), 0) from rowcall.loads where {_OF_TABLE}", [source, table])
    )


def last_read(db: Sql, source: str, table: str, path: str) -> datetime | None:
    query = f"select recorded_at from rowcall.files where {_OF_TABLE} and file = ? and status <> 'refused'"
    at: datetime | None = db.landing.value(query, [source, table, path])
    return at


def forget_earlier_version(db: Sql, source: str, table: str, version: FileVersion) -> None:
    for name in ("overwritten_files", "overwritten_quarantine"):
        db.landing.execute(
            f"delete from rowcall.{name} where {_OF_TABLE} and file = ? and overwritten_at = ?",
            [source, table, version.entry.file, version.overwritten_at],
        )


def forget_entry(db: Sql, source: str, table: str, entry: FileEntry) -> None:
    """With its bad rows. A refusal and a loaded version of one path are two entries."""
    kind = "=" if entry.status == "refused" else "<>"
    of_file, values = f"{_OF_TABLE} and file = ?", [source, table, entry.file]
    db.landing.execute(f"delete from rowcall.files where {of_file} and status {kind} 'refused'", values)
    db.landing.execute(f"delete from rowcall.quarantine where {of_file} and file_status {kind} 'refused'", values)
    if entry.status != "refused":
        db.landing.execute(
            f"delete from rowcall.overwritten_quarantine where {of_file} and overwritten_at is null", values
        )


def reinstate(db: Sql, source: str, table: str, version: FileVersion, at: datetime) -> None:
    """Makes it its path's entry, with those of its bad rows that are still kept. Its counts follow."""
    entry, values = version.entry, [source, table, version.entry.file]
    of_file = f"{_OF_TABLE} and file = ?"
    tag = (
        db.landing.timestamp(version.overwritten_at) if version.overwritten_at else db.landing.cast("null", "timestamp")
    )
    its_own = f"{of_file} and overwritten_at is not distinct from {tag}"
    db.landing.execute(f"delete from rowcall.files where {of_file} and status <> 'refused'", values)
    add_entries(db, source, table, [entry], at)
    if entry.status == "loaded":
        found = db.landing.execute(
            f"insert into rowcall.quarantine ({_BAD_ROW}, file_status)"
            f" select {_BAD_ROW}, 'loaded' from rowcall.overwritten_quarantine where {its_own}",
            values,
        )
        db.landing.execute(f"delete from rowcall.overwritten_quarantine where {its_own}", values)
        db.landing.execute(
            f"update rowcall.files set rows_quarantined = {found}, rows_read = rows_loaded + {found}"
            f" where {of_file} and status = 'loaded'",
            values,
        )
    db.landing.execute(f"update rowcall.overwritten_quarantine set overwritten_at = null where {its_own}", values)
    db.landing.execute(f"delete from rowcall.overwritten_files where {of_file} and overwritten_at = {tag}", values)


def set_overruled(db: Sql, source: str, table: str, counts: Mapping[str, int]) -> None:
    for path, count in counts.items():
        db.landing.execute(
            f"update rowcall.files set rows_overruled = ? where {_OF_TABLE} and file = ? and status = 'loaded'",
            [count, source, table, path],
        )


def retry_refusals(db: Sql, source: str, table: str) -> None:
    db.landing.execute(
        f"update rowcall.files set settings = null where {_OF_TABLE} and status = 'refused'", [source, table]
    )
