"""Reads the quarantine: by reason, and whole for a spreadsheet."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from rowcall.errors import SettingsError
from rowcall.warehouse.interface import Session

_COLUMNS = ("source", "table_name", "file", "line", "reason", "record")
# A spreadsheet that splits at semicolons or tabs starts a cell after each, and after each line end.
_STARTS_A_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])|^(?=[\t\r])")
_PAGE_ROWS = 100_000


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


def by_reason(db: Session, scope: Scope) -> list[Reason]:
    condition, parameters = scope.condition
    alike = "partition by source, table_name, reason"
    rows = db.rows(
        f"select source, table_name, reason, count(*) over ({alike}) as row_count, count(distinct file) over ({alike}),"
        f" file, line, record from rowcall.quarantine where {condition}"
        f" qualify row_number() over ({alike} order by file, line) = 1"
        " order by source, table_name, row_count desc, reason",
        parameters,
    )
    return [Reason(*row) for row in rows]


def export(db: Session, scope: Scope, path: Path) -> int:
    """As CSV, in which no cell can act as a formula: such a cell gains a leading apostrophe."""
    if path.exists() and not _is_replaceable(path):
        raise SettingsError(f"{path} exists, and is no earlier export. Name another file.")
    condition, parameters = scope.condition
    query = f"select {', '.join(_COLUMNS)} from rowcall.quarantine where {condition} order by 1, 2, 3, 4, 5, 6"
    count = 0
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        while rows := db.rows(f"{query} limit {_PAGE_ROWS} offset {count}", parameters):
            writer.writerows([_STARTS_A_FORMULA.sub(r"\1'", str(cell)) for cell in row] for row in rows)
            count += len(rows)
    return count


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).rstrip() in (b"", ",".join(_COLUMNS).encode("utf-8-sig"))
