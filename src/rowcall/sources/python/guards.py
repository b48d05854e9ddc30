"""Refuses a load that would store a secret, or lose or double rows. In the SQL, `t` is a stored row."""

from collections.abc import Collection
from math import ceil

from rowcall.config.python import PythonSource
from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED, LINE, data_columns
from rowcall.core.wording import counted
from rowcall.ledger.python_sources import KnownTable
from rowcall.raw.compare import same_key
from rowcall.sources.python.collector import Collector
from rowcall.sources.python.table import Table
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Loading


def _refused(table: Table, reason: str) -> RowcallError:
    return RowcallError(f"{table.name} is refused: {reason}")


def unmatched_masks(source: PythonSource, rows: Collector) -> RowcallError | None:
    """A misspelled table or a renamed column would be stored in the clear."""
    table, seen, earlier = rows.table, set(rows.seen), set(rows.known.columns)
    elsewhere = {name for settings in source.tables.values() for name in settings.masked}
    if table.name not in source.tables and (names := sorted(seen & elsewhere)):
        return _refused(
            table,
            f"it has {names[0]}, which another table excludes or hashes. List it under `tables`, as it should be.",
        )
    missing = table.settings.masked - seen - table.settings.columns.keys()
    if seen and missing and (missing | seen) - earlier:
        return _refused(
            table,
            f"its rows lack {', '.join(sorted(missing))}, which `exclude_columns` or `hash_columns` names, so those "
            "values may be there under another name. Correct the name. If the column may be absent, declare it in "
            "`columns`.",
        )
    return None


def too_many_bad_rows(rows: Collector, *, is_whole_table: bool) -> RowcallError | None:
    bad, read = rows.bad_rows, rows.rows_read
    if not rows.first_bad or (not is_whole_table and bad / read <= rows.table.settings.max_bad_rows):
        return None
    advice = (
        f"Change `columns` or the function, or set `max_bad_rows: {ceil(bad / read * 1000) / 1000:g}` to load the rest."
    )
    if is_whole_table or bad == read:
        advice = "Change `key`, `columns` or the function."
    why = " A row left out would read as a delete." if is_whole_table else ""
    first = f"{'first ' if bad > 1 else ''}row {rows.first_bad[0] - rows.known.last_line:,}: {rows.first_bad[1]}"
    summary = f"{bad:,} of its {counted(read, 'row')} {'is' if bad == 1 else 'are'} bad ({first})"
    return _refused(rows.table, f"{summary}.{why} {advice} `rowcall quarantine` shows the rows.")


def check_new_key(db: Loading, table: Table, stored: Collection[str]) -> None:
    """Under a key that is new, the stored rows must still be told apart."""
    name, key = db.name(table.relation), ", ".join(map(db.quote, table.key))
    clash = f"select 1 from {name} limit 1"
    if set(table.key) <= set(stored):
        is_empty = " or ".join(f"{db.quote(column)} is null" for column in table.key)
        clash = f"select 1 from {name} group by {key} having count(*) > 1 or {is_empty} limit 1"
    if db.value(clash):
        raise _refused(
            table,
            f"it holds rows that its new key {', '.join(table.key)} cannot tell apart. Put the key back, or drop "
            f"{table.relation}: the next load then reads the source from its start.",
        )


def check_deletes(db: Loading, table: Table, change: Change, batch: str) -> None:
    """For a change that is the whole table. Without a key, what counts is how far the table shrinks."""
    live_rows = f"from {db.name(table.relation)} as t where not t.{db.quote(DELETED)}"
    if table.settings.max_deleted_rows == 1 or not (live := int(db.value(f"select count(*) {live_rows}"))):
        return
    deleted = live - change.rows.row_count
    if table.key:
        is_absent = f"not exists (select 1 from {batch} as s where {same_key(db, table.key)})"
        deleted = int(db.value(f"select count(*) {live_rows} and {is_absent}"))
    if deleted / live > table.settings.max_deleted_rows:
        raise _refused(
            table,
            f"this load would delete {deleted:,} of its {counted(live, 'row')}. If the function gave the whole table, "
            f"set `max_deleted_rows: {min(ceil(deleted / live * 100) / 100, 1):g}`.",
        )


def check_repeats(db: Loading, table: Table, known: KnownTable, change: Change, batch: str, *, has_moved: bool) -> None:
    """For an `append` table. Unless the state `has_moved`, every later load would repeat the same rows again."""
    names = data_columns(change.columns)
    if table.settings.duplicate_rows == "load" or not (names and change.rows.row_count and known.last_line):
        return
    values = ", ".join(db.as_text(db.quote(name), change.columns[name]) for name in names)
    last_load = f"{db.name(table.relation)} where {db.quote(LINE)} between {known.first_line} and {known.last_line}"
    both = f"select {values} from {last_load} intersect select {values} from {batch}"
    repeated = int(db.value(f"select count(*) from ({both}) as repeated"))
    if repeated >= (max(2, (known.last_line - known.first_line + 1) / 2) if has_moved else 1):
        raise _refused(
            table,
            f"it repeats {counted(repeated, 'row')} of its last load, which `append` would double. Give it a `key`, or "
            "`mode: replace` if the function yields all rows each time. If they are new, set `duplicate_rows: load`.",
        )
