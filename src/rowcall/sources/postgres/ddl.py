"""Tells DDL that leaves every value as it was, such as SET DEFAULT, from DDL that the log cannot account for."""

from dataclasses import replace

from rowcall.ledger.postgres import SyncedColumn, SyncedTable
from rowcall.sources.postgres.catalog import SourceTable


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
    """Their raw names."""
    return [column.raw_name for column in table.columns if column.name not in known.types]


def _reads_alike(before: SyncedColumn, now: SyncedColumn) -> bool:
    """An enum may have gained labels."""
    is_same = replace(before, version=now.version, type_versions=now.type_versions) == now
    return is_same and {*before.type_versions} <= {*now.type_versions}
