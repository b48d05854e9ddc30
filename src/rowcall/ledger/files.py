"""The ledger's record of files."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from itertools import chain, zip_longest
from typing import Literal

import pyarrow as pa

from rowcall.core.relation import Relation
from rowcall.ledger.records import add_records, in_lists, is_among, read_records
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.interface import Sql
from rowcall.warehouse.spool import Spool

Status = Literal["loaded", "refused", "superseded", "removed", "unmatched", "overwritten"]
NO_TABLE = ""
CLOCK_SKEW = timedelta(minutes=5)
"""How far a store's clock may be ahead before a file counts as dated in the future."""


@dataclass(frozen=True, slots=True)
class FileEntry:
    file: str
    version: str
    modified: datetime
    size: int
    status: Status
    reason: str | None = None
    settings: str | None = None
    rows_read: int = 0
    rows_loaded: int = 0
    rows_quarantined: int = 0
    lines_skipped: int = 0
    preamble: str | None = None
    checksum: str | None = None
    first_modified: datetime | None = None
    first_seen: datetime | None = None
    gone_at: datetime | None = None
    copy_of: str | None = None
    rows_overruled: int = 0
    left_out: str | None = None

    @property
    def content_modified(self) -> datetime:
        return self.first_modified or self.modified

    @property
    def trusted_modified(self) -> datetime:
        """For a file that was dated in the future, the time when it was first seen."""
        if self.first_seen and self.content_modified > self.first_seen + CLOCK_SKEW:
            return self.first_seen
        return self.content_modified

    @property
    def is_misdated(self) -> bool:
        return self.trusted_modified != self.content_modified

    @property
    def is_elsewhere(self) -> bool:
        """Whether it lies under an earlier url of its source."""
        return self.file.startswith("../")


@dataclass(frozen=True)
class NotedFile:
    source: str
    table: str
    file: str
    reason: str


_ALIKE_FILES = 3
_OF_TABLE = "where source = ? and table_name = ?"
_OVERWRITTEN = ("file", "version", "size", "checksum", "first_modified", "first_seen")
_COUNTS = ("rows_read", "rows_loaded", "rows_quarantined", "lines_skipped")
_UPDATED = {
    **dict.fromkeys(("file", "version", "status", "settings", "checksum", "copy_of"), "text"),
    **dict.fromkeys(("modified", "first_modified", "gone_at"), "timestamp"),
}


def read_entries(
    db: Sql, source: str, table: str, paths: Collection[str] | None = None, sizes: Collection[int] = ()
) -> set[FileEntry]:
    """All of a table's entries; or those of some paths, and those of some sizes."""
    return read_entries_by_table(db, source, {table: paths is None}, paths or (), sizes)[table]


def read_entries_by_table(
    db: Sql, source: str, tables: Mapping[str, bool], paths: Collection[str], sizes: Collection[int] = ()
) -> dict[str, set[FileEntry]]:
    """`tables` says of each whether all its entries are wanted, or only those of these paths and sizes."""
    whole = [name for name, is_whole in tables.items() if is_whole]
    lists = [in_lists("table_name", whole)]
    lists += [in_lists("file", paths), in_lists("size", sizes)] if len(whole) < len(tables) else []
    select = ", ".join(db.landing.quote(field.name) for field in fields(FileEntry))
    query = f"select table_name, {select} from rowcall.files where source = ? and {is_among('table_name', tables)}"
    found: dict[str, set[FileEntry]] = {name: set() for name in tables}
    for parts in zip_longest(*lists, fillvalue=("false", [])):
        conditions, values = zip(*parts, strict=True)
        for name, *row in db.landing.rows(
            f"{query} and ({' or '.join(conditions)})", [source, *tables, *chain(*values)]
        ):
            found[name].add(FileEntry(*row))
    return found


def has_entry_after(db: Sql, source: str, table: str, moment: datetime) -> bool:
    return bool(
        db.landing.rows(
            f"select 1 from rowcall.files {_OF_TABLE} and first_modified > ? limit 1", [source, table, moment]
        )
    )


def last_loaded(db: Sql, source: str, table: str) -> list[FileEntry]:
    """The loaded files of the latest commit that has any."""
    which = f"{_OF_TABLE} and status = 'loaded' qualify recorded_at = max(recorded_at) over ()"
    return read_records(db, "files", FileEntry, which, [source, table])


def latest_with_rows(db: Sql, source: str, table: str, count: int, sizes: Collection[int]) -> list[FileEntry]:
    """The newest so many loaded files that have rows, and the newest few with each of these numbers of rows."""
    newest = "order by coalesce(first_modified, modified) desc, file desc"
    is_alike = f"rows_loaded in ({', '.join(map(str, sizes))})"
    is_wanted = f"row_number() over ({newest}) <= {count}"
    is_wanted += f" or ({is_alike} and row_number() over (partition by rows_loaded {newest}) <= {_ALIKE_FILES})"
    which = f"{_OF_TABLE} and status = 'loaded' and rows_loaded > 0 qualify {is_wanted} {newest}"
    return read_records(db, "files", FileEntry, which, [source, table])


def files_with_status(db: Sql, status: Status) -> list[NotedFile]:
    """Of all sources, by path."""
    query = "select source, table_name, file, reason from rowcall.files where status = ? order by source, file"
    return [NotedFile(*row) for row in db.landing.rows(query, [status])]


def count_loaded(db: Sql) -> dict[tuple[str, str], int]:
    """By source and table."""
    query = "select source, table_name, count(*) from rowcall.files where status = 'loaded' group by 1, 2"
    return {(source, table): count for source, table, count in db.landing.rows(query)}


def forget(db: Sql, source: str, table: str, paths: Collection[str], *, only_refusals: bool = False) -> None:
    """Removes the entries of these paths, and their bad rows."""
    for condition, some in in_lists("file", paths):
        for name, status in (("files", "status"), ("quarantine", "file_status")):
            which = f" and {status} = 'refused'" if only_refusals else ""
            db.landing.execute(f"delete from rowcall.{name} {_OF_TABLE} and {condition}{which}", [source, table, *some])


def add_entries(db: Sql, source: str, table: str, entries: Sequence[FileEntry], at: datetime) -> None:
    add_records(db, "files", entries, source=source, table_name=table, recorded_at=at)


def read_overwritten(db: Sql, source: str, table: str, paths: Collection[str]) -> list[FileEntry]:
    """What these paths held before their present entries."""
    query = f"select {', '.join(_OVERWRITTEN)} from rowcall.overwritten_files {_OF_TABLE}"
    found = [
        dict(zip(_OVERWRITTEN, row, strict=True))
        for condition, some in in_lists("file", paths)
        for row in db.landing.rows(f"{query} and {condition}", [source, table, *some])
    ]
    return [FileEntry(**row, modified=row["first_modified"], status="overwritten") for row in found]


def add_overwritten(db: Sql, source: str, table: str, entries: Collection[FileEntry]) -> None:
    names = (*_OVERWRITTEN, "status", "settings", *_COUNTS)
    rows = [{name: getattr(e, name) for name in names} | {"first_modified": e.content_modified} for e in entries]
    db.landing.insert(
        Relation("rowcall", "overwritten_files"), [{"source": source, "table_name": table} | r for r in rows]
    )


def keep_bad_rows(db: Sql, source: str, table: str, paths: Collection[str], at: datetime, since: datetime) -> None:
    """Of loaded files that are about to give way. Those that were kept before `since` go."""
    columns = "source, table_name, file, line, reason, record, quarantined_at"
    for condition, some in in_lists("file", paths):
        db.landing.execute(
            f"insert into rowcall.overwritten_quarantine ({columns}, overruled_at) select {columns}, ?"
            f" from rowcall.quarantine {_OF_TABLE} and file_status = 'loaded' and {condition}",
            [at, source, table, *some],
        )
    if paths:
        db.landing.execute("delete from rowcall.overwritten_quarantine where overruled_at < ?", [since])


def mark_overwritten(db: Sql, source: str, table: str, paths: Collection[str], at: datetime) -> None:
    """Call it in the commit that gives these paths other bytes."""
    for condition, some in in_lists("file", paths):
        for name in ("overwritten_files", "overwritten_quarantine"):
            db.landing.execute(
                f"update rowcall.{name} set overwritten_at = ? {_OF_TABLE} and overwritten_at is null and {condition}",
                [at, source, table, *some],
            )


@contextmanager
def prepare_updates(
    db: Sql, source: str, table: str, updates: Mapping[FileEntry, FileEntry]
) -> Iterator[Callable[[], None]]:
    """Gives a way to change what is known of files, and not their counts, in a transaction. Runs DDL."""
    values = {name: [getattr(new, name) for new in updates.values()] for name in _UPDATED}
    values |= {"old_file": [old.file for old in updates], "old_status": [old.status for old in updates]}
    columns = _UPDATED | {"old_file": "text", "old_status": "text"}
    rows = pa.table({name: pa.array(values[name], arrow_type(kind)) for name, kind in columns.items()})

    def update(name: str, assigned: Iterable[str], condition: str) -> None:
        db.landing.execute(
            f"update rowcall.{name} as f set {', '.join(f'{column} = s.{column}' for column in assigned)}"
            f" from {batch} as s where f.source = ? and f.table_name = ? and f.file = s.old_file and {condition}",
            [source, table],
        )

    def apply() -> None:
        update("files", _UPDATED, "f.status = s.old_status")
        if values["file"] != values["old_file"]:
            update("quarantine", ["file"], "f.file_status = s.old_status and s.file <> s.old_file")
            for name in ("overwritten_files", "overwritten_quarantine"):
                update(name, ["file"], "s.old_status <> 'refused' and s.file <> s.old_file")

    with closing(Spool(rows)) as spool, db.landing.temp_table(spool, columns) as batch:
        yield apply
