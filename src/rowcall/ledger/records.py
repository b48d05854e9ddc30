"""Reads and writes ledger tables as dataclasses, whose fields are their columns."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Parameters, Sql

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

R = TypeVar("R", bound="DataclassInstance")
_AT_ONCE = 1000
_STORED_NAMES = {"stamps": {"checksum": "stamp", "change_token": "write_mark"}, "versions": {"checksum": "stamp"}}
"""By table, the fields whose columns have another name."""


def read_records(db: Sql, table: str, kind: type[R], which: str = "order by 1", values: Parameters = ()) -> list[R]:
    """`which` ends the query, as `where name = ?` does, and `values` are its parameters."""
    columns = ", ".join(map((holder := db.cached(table)).quote, _columns(table, kind).values()))
    return [kind(*row) for row in holder.rows(f"select {columns} from {LEDGER}.{table} {which}", values)]


def add_records(db: Sql, table: str, records: Collection[R], **shared: object) -> None:
    """`shared` are further columns, which have one value for all these records."""
    if records:
        columns = _columns(table, type(next(iter(records)))).items()
        rows = [shared | {column: getattr(record, name) for name, column in columns} for record in records]
        db.cached(table).insert(Relation(LEDGER, table), rows)


def write_records(db: Sql, table: str, key: str, before: Iterable[R], after: Iterable[R]) -> None:
    """Writes the records that differ, in one transaction."""
    old, new = list(before), list(after)
    if stale := {getattr(record, key) for record in set(old) ^ set(new)}:
        with db.joined_transaction():
            for condition, some in in_lists(key, {getattr(record, key) for record in old} & stale):
                db.cached(table).execute(f"delete from {LEDGER}.{table} where {condition}", some)
            add_records(db, table, [record for record in new if getattr(record, key) in stale])


def is_among(column: str, values: Collection[object]) -> str:
    """Gives a condition with a parameter for each of the values."""
    return f"{column} in ({', '.join('?' * len(values))})"


def in_lists(column: str, values: Collection[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Gives `is_among` with its parameters, for as many parts of the values as a warehouse needs."""
    ordered = sorted(values)
    for start in range(0, len(ordered), _AT_ONCE):
        yield is_among(column, some := ordered[start : start + _AT_ONCE]), some


def _columns(table: str, kind: "type[DataclassInstance]") -> dict[str, str]:
    return {field.name: _STORED_NAMES.get(table, {}).get(field.name, field.name) for field in fields(kind)}
