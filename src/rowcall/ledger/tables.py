"""The tables that models read as sources: whose they are, and when each last changed or was loaded."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from rowcall.core.errors import RowcallError
from rowcall.core.names import HISTORY_SUFFIX
from rowcall.core.relation import Relation
from rowcall.ledger.records import is_among
from rowcall.ledger.state import delete_state, get_state
from rowcall.warehouse.interface import Sql

_THIS_TABLE = "schema_name = ? and table_name = ?"


@dataclass(frozen=True)
class TableState:
    source: str
    changed_at: datetime | None
    loaded_at: datetime | None


def read_tables(db: Sql) -> dict[Relation, TableState]:
    rows = db.cached("source_tables").rows(
        "select schema_name, table_name, source, changed_at, loaded_at from rowcall.source_tables"
    )
    return {Relation(schema, name): TableState(*state) for schema, name, *state in rows}


def read_table(db: Sql, table: Relation) -> TableState | None:
    query = f"select source, changed_at, loaded_at from rowcall.source_tables where {_THIS_TABLE}"
    return next((TableState(*row) for row in db.cached("source_tables").rows(query, [table.schema, table.name])), None)


def changed_at(db: Sql, table: Relation) -> datetime | None:
    return state.changed_at if (state := read_table(db, table)) else None


def history_table(table: Relation) -> Relation:
    return replace(table, name=table.name + HISTORY_SUFFIX)


def is_one_of(tables: Collection[Relation]) -> str:
    """A condition on the ledger's rows, with a parameter for each table: `names_of` gives them."""
    return is_among("schema_name || '.' || table_name", tables)


def names_of(tables: Iterable[Relation]) -> list[str]:
    return [f"{table.schema}.{table.name}" for table in tables]


def external_key(table: Relation) -> str:
    """Under this name, `rowcall.state` holds what was last seen of a table that another tool loads."""
    return f"external:{table}"


def external_tables(db: Sql) -> set[Relation]:
    """Those of `read_tables` that another tool loads, or did."""
    names = db.cached("state").rows("select name from rowcall.state where name like 'external:%'")
    return {Relation.parse(name.removeprefix("external:")) for (name,) in names}


def not_ours(table: Relation) -> str:
    return (
        f"{table} exists, and Rowcall did not create it, so it will not write to it. To take over from the tool that "
        "loads it, stop that tool and rename its table: the next run loads the table again. Or give the source another "
        "`schema`; or, to leave it to that tool, `external: true`."
    )


def claim(db: Sql, source: str, table: Relation, *, exists: bool) -> None:
    """Enters a table before it is created. One that exists without an entry is somebody else's."""
    owner = state.source if (state := read_table(db, table)) else None
    is_external = get_state(db, external_key(table)) is not None
    if exists and (owner is None or is_external):
        raise RowcallError(not_ours(table))
    if is_external:  # The other tool's table is gone.
        forget(db, table)
    if owner is None or is_external:
        entry = {"schema_name": table.schema, "table_name": table.name, "source": source}
        db.cached("source_tables").insert(Relation("rowcall", "source_tables"), [entry])
    elif owner != source:
        raise RowcallError(f"The sources {owner} and {source} would both write to {table}. Rename one.")


def claim_free(db: Sql, source: str, tables: Collection[Relation], existing: Collection[Relation]) -> set[Relation]:
    """As `claim`, for all at once. It passes over any that may be somebody else's, and gives those that are ours."""
    owners, external = read_tables(db), external_tables(db)
    new = [table for table in tables if table not in owners and table not in existing and table not in external]
    entries = [{"schema_name": table.schema, "table_name": table.name, "source": source} for table in new]
    db.cached("source_tables").insert(Relation("rowcall", "source_tables"), entries)
    return {*new, *(table for table in tables if table in owners and owners[table].source == source)} - external


def forget(db: Sql, table: Relation) -> None:
    db.cached("source_tables").execute(
        f"delete from rowcall.source_tables where {_THIS_TABLE}", [table.schema, table.name]
    )
    delete_state(db, external_key(table))


def record_move(db: Sql, old: Relation, new: Relation) -> None:
    """Call it in a transaction. Only the schema differs."""
    forget(db, new)
    for entries in ("source_tables", "postgres_tables", "loads", "erasures"):
        db.landing.execute(
            f"update rowcall.{entries} set schema_name = ? where {_THIS_TABLE}", [new.schema, old.schema, old.name]
        )


def mark_changed(db: Sql, table: Relation, at: datetime | None) -> None:
    """Makes everything downstream of the table due."""
    mark_all(db, "changed_at", [table], at)


def mark_loaded(db: Sql, table: Relation, at: datetime) -> None:
    mark_all(db, "loaded_at", [table], at)


def mark_all(
    db: Sql, what: Literal["changed_at", "loaded_at"], tables: Collection[Relation], at: datetime | None
) -> None:
    if tables:
        db.cached("source_tables").execute(
            f"update rowcall.source_tables set {what} = ? where {is_one_of(tables)}", [at, *names_of(tables)]
        )
