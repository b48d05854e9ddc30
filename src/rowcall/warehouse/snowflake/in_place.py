"""Gives a table a version's rows by DML, so that it stays the same table.

Its streams, its Time Travel, its grants and the dynamic tables on it then go on. One transaction changes any number of
tables at once, in any schemas.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from rowcall.core.names import quoted
from rowcall.warehouse.interface import Placement, WarehouseError
from rowcall.warehouse.snowflake.change_streams import IS_INSERTED, RowChanges
from rowcall.warehouse.snowflake.dialect import Address, literal
from rowcall.warehouse.snowflake.policies import PolicyError, read_definition
from rowcall.warehouse.snowflake.sql import SnowflakeSql
from rowcall.warehouse.snowflake.visibility import require_full_view
from rowcall.warehouse.table_diff import TableDiff

_CLUSTERING = re.compile(r"\A[^(]*\bcluster by (?:linear)?(\(.*?\))\s*\(\s*\n", re.IGNORECASE | re.DOTALL)
_TEXT = re.compile(r"VARCHAR\((\d+)\)")


@dataclass(frozen=True)
class InPlace:
    target: Address
    rows: Address
    keeps_rows: bool
    """Whether the rows that stay are left alone, so that a stream shows only the others."""
    changes: RowChanges | None = None
    alterations: tuple[str, ...] = ()
    """The statements that first give the table the version's columns and comments."""


class InPlacePlanner:
    def __init__(self, db: SnowflakeSql) -> None:
        self._db = db

    def plan(self, target: Address, rows: Address, placement: Placement) -> InPlace | None:
        """None if the table must be replaced."""
        db, keeps_identity = self._db, placement.keeps_identity
        theirs, ours = db.ahead.ddl_of(rows), db.ahead.ddl_of(target)
        is_alike = _without_name(theirs) == _without_name(ours)
        alterations = () if is_alike else self._alterations(target, rows) if keeps_identity else None
        if alterations is None or not self._can_be_read_whole(rows):
            return None
        # A policy can hide a row from DELETE, and a mask changes its digest.
        if not keeps_identity or read_definition(db, target).counts or db.ahead.has_tags(target.parent):
            return InPlace(target, rows, keeps_rows=False, alterations=alterations)
        changes = db.streams.found.get((placement.target_checksum or "", placement.checksum or ""))
        return InPlace(target, rows, True, changes, alterations)

    def _can_be_read_whole(self, rows: Address) -> bool:
        """A clone copies what a policy hides, and a query does not."""
        if read_definition(self._db, rows).counts:
            return False
        try:
            if self._db.ahead.has_tags(rows.parent):
                require_full_view(self._db, rows, rows.relation)
        except PolicyError:
            return False
        return True

    def _alterations(self, target: Address, rows: Address) -> tuple[str, ...] | None:
        """Follows what dbt does to a table in place: it adds columns, lengthens texts and sets comments."""
        db, alter, statements = self._db, f"alter table {target.sql}", []
        ours, theirs = (db.arrow(f"describe table {table.sql}").to_pylist() for table in (target, rows))
        if len(ours) > len(theirs) or any(_form(old) != _form(new) for old, new in zip(ours, theirs, strict=False)):
            return None
        for place, new in enumerate(theirs):
            old, name = ours[place] if place < len(ours) else {}, quoted(new["name"])
            if not old:
                statements.append(f"{alter} add column {name} {new['type']}")
            elif _length(old) < _length(new):
                statements.append(f"{alter} alter column {name} set data type {new['type']}")
            if new["comment"] and new["comment"] != old.get("comment"):
                statements.append(f"comment on column {target.sql}.{name} is {literal(new['comment'])}")
        if (comment := read_definition(db, rows).comment) and comment != read_definition(db, target).comment:
            statements.append(f"comment on table {target.sql} is {comment}")
        if (keys := clustering(db.ahead.ddl_of(rows))) and keys != clustering(db.ahead.ddl_of(target)):
            statements.append(f"{alter} cluster by {keys}")
        return tuple(statements)


def clustering(ddl: str) -> str | None:
    """Gives a table's clustering key, in its brackets."""
    return match[1] if (match := _CLUSTERING.match(ddl)) else None


def write_in_place(db: SnowflakeSql, tables: Sequence[InPlace]) -> None:
    """Readers see the new rows of all of them, or of none."""
    for table in tables:
        for statement in table.alterations:
            db.ddl(statement)
    with ExitStack() as stack:
        writes = [_prepare(db, table, stack) for table in tables]
        with db.transaction():
            for write in writes:
                write()


def _prepare(db: SnowflakeSql, table: InPlace, stack: ExitStack) -> Callable[[], object]:
    """Runs DDL, which the write itself does not."""
    target, rows = table.target.sql, table.rows.sql
    if not table.keeps_rows:
        return partial(db.execute, f"insert overwrite into {target} select * from {rows}")
    if changes := table.changes:
        db.streams.consume(changes)
        return partial(_follow, db, table, changes)
    row = db.row_digest(db.query_types(rows))
    old, new = (f"select {row} as digest from {each}" for each in (target, rows))
    differing = TableDiff(db, old, new, ["digest"], ["digest"], by_digest=False).differing()
    changed = stack.enter_context(db.scratch_table(f"as select digest from {differing} as differing"))
    return partial(_replace_rows, db, table, f"{row} in (select digest from {changed})")


def _follow(db: SnowflakeSql, table: InPlace, changes: RowChanges) -> None:
    names, row = ", ".join(map(quoted, changes.columns)), db.row_digest(changes.columns)
    if changes.deleted:
        values = (*map(quoted, changes.guides), row)
        gain = _replace_rows(db, table, " and ".join(f"{v} in (select {v} from {changes.stream})" for v in values))
    else:
        gain = db.execute(f"insert into {table.target.sql} select {names} from {changes.stream} where {IS_INSERTED}")
    if gain != changes.inserted - changes.deleted:
        raise WarehouseError(f"{table.target.relation} was changed while it was published. The next build restores it.")


def _replace_rows(db: SnowflakeSql, table: InPlace, condition: str) -> int:
    """Takes the rows that meet it from the version, each as often as that has it. Gives how many more there are."""
    deleted = db.execute(f"delete from {table.target.sql} where {condition}")
    return db.execute(f"insert into {table.target.sql} select * from {table.rows.sql} where {condition}") - deleted


def _without_name(ddl: str) -> str:
    return re.sub(r'\bTABLE\s+("(?:[^"]|"")*"|[^\s("])+', "TABLE", ddl, count=1, flags=re.IGNORECASE)


def _form(column: dict[str, Any]) -> tuple[object, ...]:
    return column["name"], _TEXT.sub("VARCHAR", column["type"]), column["null?"]


def _length(column: dict[str, Any]) -> int:
    return int(match[1]) if (match := _TEXT.match(column["type"])) else 0
