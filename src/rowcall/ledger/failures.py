"""The ledger's record of the rows that fail a test. It holds row values, so only the terminal may show it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from rowcall.ledger.records import read_records, write_records
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class Failure:
    test_id: str
    test: str
    model: str
    status: str
    sql_text: str | None
    row_count: int | None
    first_rows: str


def read_failures(db: Sql) -> list[Failure]:
    return read_records(db, "failures", Failure)


def write_failures(db: Sql, new: Iterable[Failure], standing: Collection[str]) -> None:
    """Of the earlier ones, those of the tests in `standing` stay."""
    before = read_failures(db)
    write_records(db, "failures", "test_id", before, [*(each for each in before if each.test_id in standing), *new])
