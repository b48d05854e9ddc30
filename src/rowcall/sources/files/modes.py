"""How each mode turns a batch of files into a change of a raw table."""

from collections.abc import Mapping
from dataclasses import replace

from rowcall.core.column_types import ColumnType, widen
from rowcall.core.errors import RowcallError
from rowcall.core.names import FILE, LINE, OUTDATED, ROW_ID
from rowcall.raw.history.from_files import ByEachFile, ByExtract
from rowcall.raw.history.table import Dating
from rowcall.sources.files.batch import PROVENANCE, Batch
from rowcall.sources.files.plan import Table
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.spool import Spool


def column_types(
    table: Table, given: Mapping[str, ColumnType], stored: Mapping[str, ColumnType]
) -> dict[str, ColumnType]:
    """A declared type stands. Any other widens until it holds both the stored and the new values."""
    types = {name: widen(stored.get(name, kind), kind) for name, kind in given.items()}
    undeclared_key = {name: stored.get(name, "text") for name in table.identity if name not in types}
    if table.settings.period:
        undeclared_key |= {name: stored.get(name, "text") for name in table.settings.period if name not in types}
        types[OUTDATED] = "boolean"
    return types | {**undeclared_key, **table.settings.as_stored(table.settings.columns)} | PROVENANCE


def change_of(batch: Batch, stored: Mapping[str, ColumnType]) -> Change:
    table, mode = batch.plan.table, batch.plan.table.settings.mode
    dropped = [entry.file for entry in batch.having("removed")]
    if not table.keeps_newest:
        dropped += [entry.file for entry in batch.having("loaded") if entry.file in batch.plan.taken]
    change = Change(
        table.source,
        table.relation,
        column_types(table, batch.columns, stored),
        batch.rows,
        table.identity,
        clear_absent=True,
        dropped_files=tuple(dropped),
        stored_rows=batch.stored_rows,
    )
    if not table.keeps_newest:
        return change if dropped else replace(change, key=())
    if mode == "replace":
        latest_by = (FILE, LINE) if table.settings.key and not batch.has_distinct_keys else ()
        return replace(change, latest_by=latest_by, is_complete=bool(batch.having("loaded")))
    age = table.age_columns
    return replace(change, latest_by=() if batch.has_distinct_keys else (*age, LINE), newer_file_by=age)


def stored_change(db: Loading, table: Table) -> Change:
    """One that changes nothing in a table that exists."""
    own = {name: kind for name, kind in db.columns(table.relation).items() if name in (*PROVENANCE, *table.identity)}
    return Change(table.source, table.relation, own, Spool(), table.identity, clear_absent=True)


def dating_of(batch: Batch) -> Dating | None:
    table = batch.plan.table
    if not table.keeps_history:
        return None
    if table.settings.mode == "merge":
        return ByEachFile(table.goes_by_time)
    # An extract that comes back, since a later one has gone, is dated by the load.
    times = [entry.content_modified for entry in batch.having("loaded") if not batch.plan.was_loaded(entry)]
    return ByExtract(max(times, default=None))


def check_identity(db: Loading, table: Table, stored: Mapping[str, ColumnType]) -> None:
    """After a change of `mode` or `key`, the stored rows must still be told apart."""
    if table.identity == (ROW_ID,):
        return
    name, key = db.name(table.relation), [db.quote(column) for column in table.identity]
    if stored.keys() >= set(table.identity):
        is_empty = " or ".join(f"{column} is null" for column in key)
        clash = f"select 1 from {name} group by {', '.join(key)} having count(*) > 1 or {is_empty} limit 1"
    else:
        clash = f"select 1 from {name} limit 1"
    if db.value(clash):
        raise RowcallError(
            f"{table.relation} holds rows that its new `mode` or `key` cannot tell apart. Put the setting back, or "
            "rename the table in rowcall.yml: the files then load into a new table, and this one stays."
        )
