"""What `rowcall status` says of sources of files."""

from collections.abc import Collection

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.names import FILE
from rowcall.core.wording import counted
from rowcall.ledger.erasures import tables_with_erasures
from rowcall.ledger.file_sources import read_backlog
from rowcall.ledger.files import FileEntry, files_with_status, read_entries
from rowcall.sources.files.notices import notices, overruled, passed_over
from rowcall.sources.files.place import moved_problem, place_of
from rowcall.sources.files.plan import Table
from rowcall.sources.status import RefusedFile, SourcesStatus, UnmatchedFile
from rowcall.warehouse.interface import Session


def add_status(db: Session, project: Project, status: SourcesStatus) -> None:
    for refused in files_with_status(db, "refused"):
        settings = project.sources.get(refused.source)
        if isinstance(settings, FileSource) and refused.table in settings.tables:  # Or nothing would ever clear it.
            of_table = status.refused_files.setdefault((refused.source, refused.table), [])
            of_table.append(RefusedFile(refused.file, refused.reason))
    unmatched = files_with_status(db, "unmatched")
    status.unmatched_files += [UnmatchedFile(f.source, f.file) for f in unmatched if f.source in project.sources]
    for name, source in project.sources.items():
        if isinstance(source, FileSource) and source.is_on:
            status.attention += filter(None, [moved_problem(db, name, place_of(project, source))])
            for table in source.tables:
                _add_table(db, Table(name, table, source.tables[table], source.schema_name), status)


def _add_table(db: Session, table: Table, status: SourcesStatus) -> None:
    entries = read_entries(db, table.source, table.name)
    for notice in notices(table, entries, read_backlog(db, table.source, table.name)):
        (status.notes if notice.level == "note" else status.attention).append(notice.text)
    if superseded := [entry for entry in entries if entry.status == "superseded"]:
        status.notes.append(passed_over(table, superseded))
    if rows := _count_overruled(db, table, [entry for entry in entries if entry.status == "loaded"]):
        if table.settings.mode == "merge" and table.relation in tables_with_erasures(db):
            lacking = counted(rows, "loaded row")
            status.notes.append(f"{table.relation} lacks {lacking}: erased, or overruled by a later row with its key.")
        else:
            status.notes.append(overruled(table, rows))


def _count_overruled(db: Session, table: Table, loaded: Collection[FileEntry]) -> int:
    """In `merge`, a file's rows can be overruled long after it was loaded, so the table itself is asked."""
    if table.settings.mode == "replace" and loaded:
        current = table.delivery_of(max(loaded, key=table.age))
        return sum(entry.rows_overruled for entry in loaded if table.delivery_of(entry) == current)
    if table.settings.mode != "merge" or FILE not in db.columns(table.relation):
        return 0
    held = dict(db.rows(f"select {db.quote(FILE)}, count(*) from {db.name(table.relation)} group by 1"))
    return sum(max(entry.rows_loaded - held.get(entry.file, 0), entry.rows_overruled) for entry in loaded)
