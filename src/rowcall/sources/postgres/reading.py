"""Decides when the log is not enough for a table, and then reads all of it.

DDL that leaves every value as it was, such as SET DEFAULT, is told from DDL that the log cannot account for.
"""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from rowcall.core import progress
from rowcall.core.names import ROW_ID
from rowcall.core.wording import counted
from rowcall.ledger.postgres import SyncedColumn, SyncedTable
from rowcall.sources.postgres.catalog import SourceTable
from rowcall.sources.postgres.changes import TableChanges
from rowcall.sources.postgres.commit import TableUpdate
from rowcall.sources.postgres.snapshot import Snapshot
from rowcall.sources.postgres.values import Unfit
from rowcall.sources.postgres.versions import TableVersions
from rowcall.warehouse.change import Change
from rowcall.warehouse.local import with_row_ids
from rowcall.warehouse.spool import Spool


def entry_of(table: SourceTable, text_columns: Collection[str] = (), fingerprint: str | None = None) -> SyncedTable:
    return SyncedTable(
        table.schema,
        table.name,
        table.shape,
        dict(table.parts),
        {column.name: column.postgres_type for column in table.columns},
        frozenset(text_columns),
        dict(table.excluded),
        fingerprint,
        outline=table.outline,
    )


def versions_of(table: SourceTable, known: SyncedTable) -> TableVersions | None:
    """None unless the log has versions of its rows."""
    before = known.outline or (table.outline if known.shape == table.shape else None)
    if not (table.keeps_history and table.is_logged and before and (before.oid, before.key) == (table.oid, table.key)):
        return None
    is_altered = known.shape != table.shape
    # A rewrite can change values, and so can whatever the log has missed.
    is_trusted = known.shape is not None and not known.open_writers and not (is_altered and before.files != table.files)
    return TableVersions(table, before, known.text_columns, is_altered=is_altered, trusts_stored_values=is_trusted)


def kept_as_text(table: SourceTable, known: SyncedTable | None) -> set[str]:
    """A column that had to become text stays so while its type in Postgres does, so that models can rely on it."""
    if known is None:
        return set()
    return {c.name for c in table.columns if c.name in known.text_columns and known.types[c.name] == c.postgres_type}


def why_read(table: SourceTable, known: SyncedTable, snapshot: Snapshot) -> str | None:
    if known.shape is None:
        return "it has missed changes"
    if not keeps_its_values(table, known):
        return "its columns, its key or its place in the publication changed"
    if not known.parts.items() <= table.parts.items():
        return "a partition was dropped or detached"
    if any(map(snapshot.sees, known.open_writers)):
        return "a transaction that wrote to it before it was published has ended"
    return None


def why_not_followed(changes: TableChanges, known: SyncedTable, snapshot: Snapshot) -> str | None:
    """The reason to read a table that shows only once the log has been read."""
    if changes.reread_because:
        return changes.reread_because
    table = changes.table
    if any(snapshot.count(table, oid) != changes.growth[oid] for oid in table.parts.keys() - known.parts):
        return "a partition was attached with its rows"
    return None


def renamed_secret(table: SourceTable, known: SyncedTable | None) -> str | None:
    """The problem of an excluded or hashed column that was renamed, while a new column took its name."""
    if known and known.parts.keys() & table.parts.keys():
        for name, number in known.excluded.items():
            if name in table.excluded and (now := table.numbers.get(number)):
                return f"The excluded column {name} of {table} is now named {now}. Add that to `exclude_columns`."
        hashed = {column.name for column in table.columns if column.hashed_type}
        for old in known.outline.columns if known.outline else ():
            if old.is_hashed and old.name in hashed and (now := table.numbers.get(old.number)) and now not in hashed:
                return f"The hashed column {old.name} of {table} is now named {now}. Add that to `hash_columns`."
    return None


def read_table(
    source: str, snapshot: Snapshot, table: SourceTable, known: SyncedTable | None, fingerprint: str | None
) -> tuple[TableUpdate, SyncedTable]:
    """An update that makes the raw table equal to the snapshot's, and touches no row that is equal already."""
    text_columns = kept_as_text(table, known)
    while True:
        try:
            change = read_rows(source, snapshot, table.with_text(text_columns))
            break
        except Unfit as unfit:
            text_columns |= unfit.names
    entry, change = entry_of(table, text_columns, fingerprint), replace(change, is_complete=True)
    is_alike = (
        known is not None
        and replace(known, fingerprint=fingerprint, open_writers=frozenset(), outline=entry.outline) == entry
    )
    return TableUpdate(change, change.rows.row_count, has_new_shape=not is_alike, mask=table.mask), entry


def read_rows(
    source: str, snapshot: Snapshot, table: SourceTable, where: str = "true", before: tuple[float, int] | None = None
) -> Change:
    """Upserts of the snapshot's rows. In a table with no key, equal rows are numbered among those of `where`.

    `before` is the share of the table that is done, and the rows that this run has read of it.
    """
    rows, columns = _all_rows(snapshot, table, where, before), table.column_types
    if not table.key:
        with rows as without_ids:
            rows = with_row_ids(without_ids, columns)
        columns[ROW_ID] = "text"
    return Change(source, table.relation, columns, rows, key=table.key or (ROW_ID,))


def no_change(source: str, table: SourceTable) -> Change:
    columns = table.column_types | ({} if table.key else {ROW_ID: "text"})
    return Change(source, table.relation, columns, Spool(), table.key or (ROW_ID,))


def _all_rows(snapshot: Snapshot, table: SourceTable, where: str, before: tuple[float, int] | None) -> Spool:
    share, earlier = (f", past {before[0]:.0%} of it", before[1]) if before else ("", 0)
    with Spool() as rows, closing(snapshot.rows(table, where=where)) as batches:
        for batch in batches:
            rows.append(batch)
            progress.say(f"Reading {table}: {counted(earlier + rows.row_count, 'row')}{share}")
        whole = Spool()
        whole.take(rows)
        return whole


def shape_notes(table: SourceTable, known: SyncedTable | None, entry: SyncedTable) -> list[str]:
    """What a model's author should hear, once."""
    notes = [
        f"{table}.{name} has a value that its type cannot hold in a warehouse, such as infinity, so it is kept as text."
        for name in sorted(entry.text_columns - kept_as_text(table, known))
    ]
    if known and (gone := known.types.keys() - entry.types.keys() - table.excluded.keys()):
        notes.append(f"{table} no longer has {', '.join(sorted(gone))}. {table.relation} keeps the old values.")
    if not table.is_logged and not (known and known.fingerprint):
        why = "has child tables outside the source" if table.has_children else "has no key that the log may follow"
        notes.append(f"{table} {why}, so each sync scans it for changes.")
    return notes


def keeps_its_values(table: SourceTable, known: SyncedTable) -> bool:
    """Whether each row that was not written since is as it was, and NULL in any new column."""
    if known.shape == table.shape:
        return True
    before, now = known.outline, table.outline
    if known.shape is None or not before:
        return False
    if (before.oid, before.key, before.identity) != (now.oid, now.key, now.identity):
        return False
    old, new = now.columns[: len(before.columns)], now.columns[len(before.columns) :]
    if len(old) < len(before.columns) or not all(map(_reads_alike, before.columns, old)):
        return False
    if any(c.is_generated or c.name in table.with_old_default or c.number in before.excluded.values() for c in new):
        return False
    # A column's version also moves with a change of type, which is harmless unless it rewrites the table.
    is_touched = bool(new) or any(one.version != other.version for one, other in zip(before.columns, old, strict=True))
    files = dict(zip(sorted(table.parts), table.files, strict=True))
    return not is_touched or tuple(files.get(oid) for oid in sorted(known.parts)) == before.files


def new_columns(table: SourceTable, known: SyncedTable) -> list[str]:
    """Gives the raw names of the columns that were added since the last sync."""
    return [column.raw_name for column in table.columns if column.name not in known.types]


def _reads_alike(before: SyncedColumn, now: SyncedColumn) -> bool:
    """An enum may have gained labels."""
    is_same = replace(before, version=now.version, type_versions=now.type_versions) == now
    return is_same and {*before.type_versions} <= {*now.type_versions}
