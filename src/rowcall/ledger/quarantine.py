"""The ledger's record of bad rows."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, groupby
from typing import Any

from rowcall.core.relation import Relation
from rowcall.ledger.files import Status
from rowcall.warehouse.interface import Sql
from rowcall.warehouse.spool import Spool

COLUMNS = ("source", "table_name", "file", "line", "reason", "record")
_GIVEN = {"file": "text", "line": "integer", "reason": "text", "record": "text"}
_STRETCH_LINES = 1000
_PAGE_BYTES = 16 << 20


@dataclass(frozen=True)
class Reason:
    source: str
    table: str
    reason: str
    rows: int
    files: int
    first_file: str
    first_line: int
    first_record: str


@dataclass(frozen=True)
class Scope:
    """A source, one of its tables, or everything."""

    source: str = ""
    table: str = ""

    @property
    def condition(self) -> tuple[str, list[str]]:
        given = {column: value for column, value in (("source", self.source), ("table_name", self.table)) if value}
        return " and ".join(f"{column} = ?" for column in given) or "true", list(given.values())


def by_reason(db: Sql, scope: Scope) -> list[Reason]:
    """Only the first record of each reason is read."""
    condition, parameters = scope.condition
    alike = "partition by source, table_name, reason"
    rows = db.landing.rows(
        "with by_file as (select source, table_name, reason, file, count(*) as found, min(line) as line"
        f" from rowcall.quarantine where {condition} group by source, table_name, reason, file),"
        f" firsts as (select source, table_name, reason, file, line, sum(found) over ({alike}) as row_count,"
        f" count(*) over ({alike}) as file_count from by_file qualify row_number() over ({alike} order by file) = 1)"
        " select source, table_name, reason, cast(row_count as bigint), file_count, file, line, min(record)"
        " from rowcall.quarantine inner join firsts using (source, table_name, reason, file, line)"
        " group by source, table_name, reason, row_count, file_count, file, line"
        " order by source, table_name, row_count desc, reason",
        parameters,
    )
    return [Reason(*row) for row in rows]


def pages(db: Sql, scope: Scope) -> Iterator[list[tuple[Any, ...]]]:
    """Every bad row, with the COLUMNS. A page is asked for by its range, since an offset sorts all rows before it."""
    condition, parameters = scope.condition
    stretches = db.landing.rows(
        "select source, table_name, file, min(line), max(line), count(*) * 100 + sum(length(record))"
        f" from rowcall.quarantine where {condition}"
        f" group by source, table_name, file, floor(line / {_STRETCH_LINES}) order by 1, 2, 3, 4",
        parameters,
    )
    query = (
        f"select {', '.join(COLUMNS)} from rowcall.quarantine where source = ? and table_name = ?"
        " and file between ? and ? and (file > ? or line >= ?) and (file < ? or line <= ?) order by 3, 4, 5, 6"
    )
    for table, of_table in groupby(stretches, key=lambda stretch: stretch[:2]):
        own = [stretch[2:] for stretch in of_table]
        sizes = accumulate(size or 0 for *_, size in own)
        for _, page in groupby(zip(own, sizes, strict=True), key=lambda pair: pair[1] // _PAGE_BYTES):
            found = [stretch for stretch, _ in page]
            (first, start, *_), (last, _, end, _) = found[0], found[-1]
            yield db.landing.rows(query, [*table, first, last, first, start, last, end])


def latest(db: Sql, rows_per_table: int, record_length: int) -> list[tuple[Any, ...]]:
    """With the COLUMNS, and then the status of the file."""
    return db.landing.rows(
        f"select source, table_name, file, line, reason, left(record, {record_length}), file_status"
        " from rowcall.quarantine qualify row_number() over"
        f" (partition by source, table_name order by quarantined_at desc, file, line) <= {rows_per_table}"
        " order by 1, 2, 3, 4"
    )


def bad_rows_with(db: Sql, scope: Scope, texts: Collection[str]) -> list[tuple[str, Status, int, str, str]]:
    """Gives the file, its status, the line, the reason and the record of each bad row that holds all these texts."""
    condition, parameters = scope.condition
    return db.landing.rows(
        f"select file, file_status, line, reason, record from rowcall.quarantine where {condition}"
        f"{' and contains(lower(record), lower(?))' * len(texts)} order by file, line",
        [*parameters, *texts],
    )


def count_bad_rows(db: Sql) -> dict[tuple[str, str], int]:
    """By source and table."""
    query = "select source, table_name, count(*) from rowcall.quarantine group by source, table_name"
    return {(source, table): count for source, table, count in db.landing.rows(query)}


def prepare_bad_rows(db: Sql, rows: Spool) -> AbstractContextManager[str]:
    """Brings rows with a file, a line, a reason and a record into the warehouse, for `add_bad_rows`. Runs DDL."""
    db.landing.make_room(Relation("rowcall", "quarantine"), rows, _GIVEN)
    return db.landing.temp_table(rows, _GIVEN)


def add_bad_rows(db: Sql, source: str, table: str, prepared: str, status: Status, at: datetime) -> None:
    columns = ", ".join(_GIVEN)
    db.landing.execute(
        f"insert into rowcall.quarantine (source, table_name, file_status, quarantined_at, {columns})"
        f" select ?, ?, ?, ?, {columns} from {prepared}",
        [source, table, status, at],
    )
