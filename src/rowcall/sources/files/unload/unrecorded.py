"""Makes up for what release 0.1.0 did not note of a file: when it first came, and what its path held before."""

from datetime import datetime

from rowcall.core.names import DELETED, FILE, MODIFIED, SYNCED
from rowcall.ledger.files import FileEntry
from rowcall.ledger.unloaded import Commit, FileVersion, commit_since, count_reads
from rowcall.sources.files.plan import Table
from rowcall.sources.files.unload.choice import FileRecords, seen_at
from rowcall.warehouse.interface import Loading

_LONG_AGO = datetime(1970, 1, 1)


def first_commit(db: Loading, table: Table, entry: FileEntry) -> Commit | None:
    """The earliest that can have brought a file's rows. A last read that changed nothing was not the first."""
    last = commit_since(db, table.source, table.name, seen_at(entry))
    if not (last and _is_unrecorded(db, table, entry) and db.columns(table.relation)):
        return last
    if last.rows_inserted or last.rows_displaced:
        return last
    its_rows = f"{db.name(table.relation)} where {db.quote(FILE)} = ? and {db.quote(MODIFIED)} = ?"
    oldest = db.value(f"select min({db.quote(SYNCED)}) from {its_rows}", [entry.file, entry.content_modified])
    return commit_since(db, table.source, table.name, min(oldest or entry.modified, last.at))


def _is_unrecorded(db: Loading, table: Table, entry: FileEntry) -> bool:
    """A file is seen before its commit. The migration could only give those of 0.1.0 the time of their last."""
    commit = commit_since(db, table.source, table.name, seen_at(entry))
    return bool(commit and commit.at == entry.first_seen)


def may_have_overwritten(db: Loading, records: FileRecords, entry: FileEntry) -> bool:
    """Whether the file is of that release, and the table's loads have read more files than it has paths."""
    table = records.table
    is_unrecorded = _is_unrecorded(db, table, entry) and not records.earlier.get(entry.file)
    return is_unrecorded and count_reads(db, table.source, table.name) > len(records.taken)


def version_before(db: Loading, records: FileRecords, entry: FileEntry, commit: Commit) -> FileVersion | None:
    """What the rows show of it: those that the file left behind or deleted, and those that it only repeated."""
    table, (modified, synced) = records.table, map(db.quote, (MODIFIED, SYNCED))
    of_path = f"from {db.name(table.relation)} where {db.quote(FILE)} = ?"
    values = [entry.file, entry.content_modified, commit.at]
    is_live = f"not {db.quote(DELETED)}"
    [(time, left)] = db.rows(
        f"select max({modified}), count(*) {of_path} and {modified} < ? and ({is_live} or {synced} >= ?)", values
    )
    repeated = db.value(f"select count(*) {of_path} and {modified} = ? and {is_live} and {synced} < ?", values)
    others = [other for other in records.taken.values() if other.status == "loaded" and other.file != entry.file]
    if not (left or repeated) or (table.settings.mode == "replace" and others and not left):
        return None
    counts = {"rows_read": left + repeated, "rows_loaded": left + repeated}
    before = FileEntry(entry.file, "", time or _LONG_AGO, 0, "loaded", settings=table.reading_hash, **counts)
    return FileVersion(before, commit.at)
