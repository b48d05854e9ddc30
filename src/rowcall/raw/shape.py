"""Creates raw tables and changes their columns, without ever losing a stored value."""

from collections.abc import Mapping
from datetime import datetime

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.names import DELETED, SYNCED
from rowcall.core.relation import Relation
from rowcall.ledger import tables as ledger
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Loading


def shape_table(db: Loading, source: str, table: Relation, columns: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
    """Gives a table these columns with these types, and returns all that it then has. Runs DDL."""
    stored = db.columns(table)
    ledger.claim(db, source, table, exists=bool(stored))
    if not stored:
        db.ddl(f"create schema if not exists {db.schema_name(table)}")
    return shape_own_table(db, table, stored, columns)


def shape_own_table(
    db: Loading, table: Relation, stored: Mapping[str, ColumnType], columns: Mapping[str, ColumnType]
) -> dict[str, ColumnType]:
    """As `shape_table`, for one that is claimed, and whose schema exists. `stored` are the columns that it has."""
    wanted = {**columns, SYNCED: "timestamp", DELETED: "boolean"}
    if not stored:
        create_table(db, table, wanted)
        return wanted
    if has_columns(db, stored, wanted):
        return dict(stored)
    # Marked first: a kill after the DDL must still leave the table's models due.
    synced = tick(db)
    ledger.mark_changed(db, table, synced)
    reshape(db, table, stored, wanted, synced)
    return db.columns(table)


def create_table(db: Loading, table: Relation, columns: Mapping[str, ColumnType]) -> None:
    definitions = ", ".join(db.column_sql(name, kind) for name, kind in columns.items())
    db.ddl(f"create table {db.name(table)} ({definitions})")


def has_columns(db: Loading, stored: Mapping[str, ColumnType], wanted: Mapping[str, ColumnType]) -> bool:
    return all(name in stored and db.same_type(stored[name], kind) for name, kind in wanted.items())


def converted_sql(db: Loading, value: str, old: ColumnType, kind: ColumnType) -> str:
    """A value in a new type, or NULL if it does not fit."""
    text = db.as_text(value, old)
    new = text if kind == "text" else db.cast(text, kind, or_null=True)
    if is_number(kind) and kind != "float":  # Both warehouses round where they should fail.
        return f"case when {db.cast(new, 'float')} = {db.cast(text, 'float', or_null=True)} then {new} end"
    if kind == "date":
        return f"case when {db.cast(new, 'timestamp')} = {db.cast(text, 'timestamp', or_null=True)} then {new} end"
    return new


def reshape(
    db: Loading,
    table: Relation,
    stored: Mapping[str, ColumnType],
    wanted: Mapping[str, ColumnType],
    synced: datetime | None = None,
) -> None:
    """Adds and retypes columns. A row with a retyped value gets `synced`, if that is given. Runs DDL."""
    if retyped := {name: kind for name, kind in wanted.items() if not db.same_type(stored.get(name, kind), kind)}:
        _retype(db, table, stored, retyped, db.timestamp(synced) if synced else db.quote(SYNCED))
        stored = db.columns(table)
    for name in [name for name in wanted if name not in stored]:
        db.ddl(f"alter table {db.name(table)} add column {db.quote(name)} {db.type_sql(wanted[name])}")


def _retype(
    db: Loading, table: Relation, stored: Mapping[str, ColumnType], retyped: Mapping[str, ColumnType], now: str
) -> None:
    """Where a value does not fit its new type, the old column stays, as `<name>__<old type>`."""
    select = {name: db.quote(name) for name in stored}
    for name, kind in retyped.items():
        old = db.quote(name)
        text = db.as_text(old, stored[name])
        select[name] = new = converted_sql(db, old, stored[name], kind)
        is_lost = f"({new}) is null"
        if stored[name] == "float":  # Snowflake does not print all of a float's digits.
            is_lost += f" or {db.cast(text, 'float', or_null=True)} <> {old}"
        if db.value(f"select count(*) from {db.name(table)} where {old} is not null and ({is_lost})"):
            kept = f"{name}__{stored[name].partition('(')[0]}"
            while kept in select:
                kept += "_"
            select[kept] = old
    has_value = " or ".join(f"{db.quote(name)} is not null" for name in retyped)
    select[SYNCED] = f"case when {has_value} then {now} else {db.quote(SYNCED)} end"
    expressions = ", ".join(f"{expression} as {db.quote(name)}" for name, expression in select.items())
    db.rebuild(table, f"select {expressions} from {db.name(table)}")
