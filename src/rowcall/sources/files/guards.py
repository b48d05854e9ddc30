"""Refuses files that would lose rows: by deleting too many, by lacking columns, or by repeating a key."""

from collections.abc import Collection
from contextlib import closing, nullcontext
from math import ceil

import pyarrow as pa

from rowcall.core.names import DELETED, FILE, LINE, ROW_ID, data_columns
from rowcall.core.wording import counted, listed
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.batch import PROVENANCE, Batch
from rowcall.sources.files.modes import column_types
from rowcall.sources.files.plan import Table
from rowcall.sources.files.read import ReadFile
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.local import local_session
from rowcall.warehouse.merge import as_table
from rowcall.warehouse.spool import Spool

_MOST_COLUMNS_LOST = 1 / 3


def unfit_to_replace(db: Loading, batch: Batch) -> str | None:
    """Why a `replace` delivery must be refused, if it must. Without a key, what counts is how far the table shrinks."""
    table = batch.plan.table
    settings, stored = table.settings, db.columns(table.relation)
    if settings.parts and not batch.good_rows.row_count and settings.max_deleted_rows < 1:
        return "its folder has no rows, and would empty the table. Set `max_deleted_rows: 1` to allow that."
    if reason := _lost_columns(db, batch, stored):
        return reason
    if reason := _too_much_changed(db, batch, stored):
        return reason
    if not (live := _limited_rows(db, table)):
        return None
    deleted = _absent_keys(db, batch, "true")
    deleted = live - batch.good_rows.row_count if deleted is None else deleted
    if deleted / live <= settings.max_deleted_rows:
        return None
    in_parts = "" if settings.parts else " If it is one part of an extract, set `parts: true`."
    return f"it would delete {_share(deleted, live)}. If it is a whole extract, {_allowing(deleted, live)}{in_parts}"


def _too_much_changed(db: Loading, batch: Batch, stored: Collection[str]) -> str | None:
    """Without a key, only the rows that an extract repeats show that it is the whole table again."""
    table, limit = batch.plan.table, batch.plan.table.settings.max_changed_rows
    if limit == 1 or ROW_ID not in stored or all(map(batch.plan.was_loaded, batch.having("loaded"))):
        return None
    live, lacking = db.value(f"select count(*) {_live(db, table)}"), _absent_keys(db, batch, "true", (ROW_ID,)) or 0
    if lacking <= live * limit:
        return None
    mode = (
        "`mode: partitions` in place of `mode`, `parts`"
        if table.settings.parts
        else "`mode: append` in place of `mode`"
    )
    return (
        f"it lacks {_share(lacking, live)}, which would be deleted. If it is the whole table, raise "
        "`max_changed_rows`. "
        f"If it adds to the table, set {mode} and `max_changed_rows`, with a `period` if it repeats some rows."
    )


def _lost_columns(db: Loading, batch: Batch, stored: Collection[str]) -> str | None:
    """Where none is declared, nothing else tells an extract from another file that the glob happens to take."""
    table = batch.plan.table
    own = [name for name in data_columns(stored) if name not in table.pattern.columns and not name.startswith("_file")]
    is_new = not all(map(batch.plan.was_loaded, batch.having("loaded")))
    is_vouched_for = table.settings.columns or table.settings.format == "delta" or not is_new
    if is_vouched_for or not batch.good_rows.row_count or batch.columns.keys() >= set(own):
        return None
    [counts] = db.rows(f"select {', '.join(f'count({db.quote(name)})' for name in own)} {_live(db, table)}")
    filled = [name for name, count in zip(own, counts, strict=True) if count]
    lost = [name for name in filled if name not in batch.columns]
    renamed = (batch.columns.keys() - set(own)) & set(table.settings.rename.values())
    if not lost or (len(lost) - len(renamed)) / len(filled) < _MOST_COLUMNS_LOST:
        return None
    return (
        f"it lacks {len(lost):,} of the table's {counted(len(filled), 'column')} ({listed(lost)}), which would be "
        "emptied. If it is not this table's, narrow `files`. If it is, name in `columns` those that a file must have."
    )


def shrinking_overwrites(db: Loading, batch: Batch) -> dict[str, str]:
    """In `append` and `partitions`: why files that take the place of much longer ones must be refused, by path."""
    plan, table = batch.plan, batch.plan.table
    losses = {}
    for name, entries in table.deliveries(batch.having("loaded")).items():
        earlier = [*(plan.taken[e.file] for e in entries if e.file in plan.taken), *plan.replaced.get(name, ())]
        if _rows(earlier) and not all(map(plan.was_loaded, entries)):
            losses[entries[0].file] = _rows(earlier) - _rows(entries)
    lost = sum(losses.values())
    if lost <= 0 or not (live := _limited_rows(db, table)) or lost / live <= table.settings.max_deleted_rows:
        return {}
    reason = f"what it overwrites is longer, and this load would delete {_share(lost, live)}. If that is right, "
    return {path: reason + _allowing(lost, live) for path, loss in losses.items() if loss > 0}


def too_much_removed(db: Loading, batch: Batch, gone: Collection[FileEntry], grown: int) -> str | None:
    """Why the rows of files that have gone must stay. `grown` is what this load has added to the table so far."""
    table = batch.plan.table
    if not (live := _limited_rows(db, table)) or (table.settings.mode == "replace" and batch.having("loaded")):
        return None
    paths = sorted(entry.file for entry in gone)
    if table.has_order:
        with closing(Spool(pa.table({"file": paths}))) as spool, db.temp_table(spool, {"file": "text"}) as files:
            of_gone = f"t.{db.quote(FILE)} in (select file from {files})"
            deleted = _absent_keys(db, batch, of_gone)
            deleted = db.value(f"select count(*) {_live(db, table)} and {of_gone}") if deleted is None else deleted
        deleted -= growth(batch) if table.settings.period else 0
    else:  # Rows have no key here, so what counts is how far the table shrinks.
        deleted, live = _rows(gone) - grown - growth(batch), max(live - grown, 1)
    if deleted / live <= table.settings.max_deleted_rows:
        return None
    return (
        f"{table.relation} keeps the rows of {counted(len(paths), 'file')} that went ({listed(paths)}): they are "
        f"{_share(deleted, live)}. Bring the files back, or {_allowing(deleted, live)}"
    )


def growth(batch: Batch) -> int:
    """How many more rows an `append` or `partitions` table has after the batch's deliveries."""
    loaded, taken = batch.having("loaded"), batch.plan.taken
    return _rows(loaded) - _rows([*(taken[entry.file] for entry in loaded if entry.file in taken), *batch.replaced])


def _rows(entries: Collection[FileEntry]) -> int:
    return sum(entry.rows_loaded for entry in entries if entry.status == "loaded")


def _live(db: Loading, table: Table) -> str:
    return f"from {db.name(table.relation)} as t where not t.{db.quote(DELETED)}"


def _limited_rows(db: Loading, table: Table) -> int:
    """The live rows, or 0 where there is no limit to hold."""
    has_limit = table.settings.max_deleted_rows < 1 and DELETED in db.columns(table.relation)
    return int(db.value(f"select count(*) {_live(db, table)}")) if has_limit else 0


def _absent_keys(db: Loading, batch: Batch, condition: str, names: Collection[str] = ()) -> int | None:
    """How many of those live rows have a key that the batch lacks. None if keys cannot be compared."""
    table = batch.plan.table
    stored = db.columns(table.relation)
    key = {
        c: kind for c, kind in column_types(table, batch.columns, stored).items() if c in (names or table.settings.key)
    }
    if not (key and all(column in stored and db.same_type(stored[column], kind) for column, kind in key.items())):
        return None
    with as_table(db, batch.good_rows, key) as keys:
        same_key = " and ".join(f"s.{column} = t.{column}" for column in map(db.quote, key))
        is_absent = f"not exists (select 1 from {keys} as s where {same_key})"
        return int(db.value(f"select count(*) {_live(db, table)} and {condition} and {is_absent}"))


def _share(deleted: int, live: int) -> str:
    return f"{min(deleted, live):,} of the table's {live:,} rows"


def _allowing(deleted: int, live: int) -> str:
    return f"set `max_deleted_rows: {min(ceil(deleted / live * 100) / 100, 1):g}`."


def repeated_keys(batch: Batch, warehouse: Loading | None = None) -> dict[str, str]:
    """Why files of the batch must be refused, by path. It also notes in the batch whether any key repeats at all.

    Stored rows need the `warehouse` that holds them. A file that is loaded already was accepted as it is.
    """
    table = batch.plan.table
    if not (table.keeps_newest and table.settings.key and batch.good_rows.row_count):
        return {}
    with (
        nullcontext(warehouse) if warehouse else local_session() as db,
        as_table(db, batch.good_rows, batch.columns | PROVENANCE) as rows,
    ):
        key = ", ".join(map(db.quote, table.settings.key))
        if not db.value(f"select 1 from {rows} group by {key} having count(*) > 1 limit 1"):
            # A warehouse may find two spellings of a JSON value equal.
            batch.has_distinct_keys = all(batch.columns[name] != "json" for name in table.settings.key)
            return {}
        new = {entry.file for entry in batch.having("loaded") if not batch.plan.was_loaded(entry)}
        if table.settings.repeated_keys == "last" or not new:
            return {}
        clashes = db.rows(_clashes(db, batch, rows))
    return {
        path: f"different rows share a value of the key {', '.join(table.settings.key)}, "
        f"{f'as at lines {line:,} and {other_line:,}' if path == other else f'as here and in {other}'} "
        f"({counted(count, 'value')} in all). Add to `key` what tells them apart, or set `repeated_keys: last` to "
        "keep only the last."
        for path, other, line, other_line, count in clashes
        if path in new or table.settings.parts
    }


def complement_each_other(batch: Batch, other: ReadFile) -> bool:
    """Whether two files share no key, as parts do and whole extracts do not. Without a key, the first column serves."""
    table = batch.plan.table
    names = table.settings.key or list(batch.columns)[:1]
    if min(batch.rows.row_count, other.rows.row_count) < 2 or not other.columns.keys() >= set(names):
        return False
    key = dict.fromkeys(names, "text")
    with local_session() as db, db.temp_table(batch.rows, key) as one, db.temp_table(other.rows, key) as two:
        return not db.rows(f"select * from {one} intersect select * from {two} limit 1")


def _clashes(db: Loading, batch: Batch, rows: str) -> str:
    """SQL for one such key in each delivery, and their number. Only the rows of repeated keys are compared in full."""
    settings, file, line = batch.plan.table.settings, db.quote(FILE), db.quote(LINE)
    scope = [*([] if settings.parts else [file]), *map(db.quote, settings.key)]
    keys = ", ".join(scope)
    values = ", ".join(dict.fromkeys([*scope, *map(db.quote, batch.columns)]))
    repeated = f"select {keys} from {rows} group by {keys} having count(*) > 1"
    is_repeated = f"exists (select 1 from ({repeated}) as r where {' and '.join(f'r.{c} = s.{c}' for c in scope)})"
    versions = f"select {', '.join(f'{c} as k{n}' for n, c in enumerate(scope))}, min({file}) as path, min({line})"
    versions = f"{versions} as at_line from {rows} as s where {is_repeated} group by {values}"
    clashes = (
        "select min(path) as path, max(path) as other, min(at_line) as at_line, max(at_line) as other_line"
        f" from ({versions}) as v group by {', '.join(f'k{n}' for n in range(len(scope)))} having count(*) > 1"
    )
    delivery = "" if settings.parts else "partition by path"
    return (
        f"select path, other, at_line, other_line, count(*) over ({delivery}) from ({clashes}) as c"
        f" qualify row_number() over ({delivery} order by path, at_line) = 1"
    )
