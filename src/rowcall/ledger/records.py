"""Reads and writes a small ledger table as dataclasses, whose fields are its columns."""

from collections.abc import Iterable
from dataclasses import Field, fields
from typing import TYPE_CHECKING, Any, TypeVar

from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Session

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

R = TypeVar("R", bound="DataclassInstance")
_AT_ONCE = 5_000
_STORED_NAMES = {"checksum": "stamp", "change_token": "write_mark"}
"""The fields whose columns have another name."""


def read_records(db: Session, table: str, kind: type[R]) -> list[R]:
    """In the order of the first field."""
    columns = ", ".join(db.quote(_column(field)) for field in fields(kind))
    return [kind(*row) for row in db.rows(f"select {columns} from {LEDGER}.{table} order by 1")]


def write_records(db: Session, table: str, key: str, before: Iterable[R], after: Iterable[R]) -> None:
    """Writes those that differ. Call it in a transaction."""
    old, new = list(before), list(after)
    stale = {getattr(record, key) for record in set(old) ^ set(new)}
    gone = sorted({getattr(record, key) for record in old} & stale)
    for start in range(0, len(gone), _AT_ONCE):
        some = gone[start : start + _AT_ONCE]
        db.execute(f"delete from {LEDGER}.{table} where {key} in ({', '.join('?' * len(some))})", some)
    db.insert(Relation(LEDGER, table), [_row(record) for record in new if getattr(record, key) in stale])


def _row(record: "DataclassInstance") -> dict[str, object]:
    return {_column(field): getattr(record, field.name) for field in fields(record)}


def _column(field: Field[Any]) -> str:
    return _STORED_NAMES.get(field.name, field.name)
