"""What a load and `rowcall status` say of files: which wait or were passed over, and which rows are there twice."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.attention import Attention, Severity
from rowcall.core.names import FILE
from rowcall.core.wording import counted, listed
from rowcall.ledger.erasures import tables_with_erasures
from rowcall.ledger.file_sources import Backlog, read_backlog
from rowcall.ledger.files import NO_TABLE, FileEntry, files_with_status, read_entries
from rowcall.ledger.loads import RefusedFile
from rowcall.ledger.state import utc_now
from rowcall.sources.files.layouts import folder_of, is_engine_output, is_partition, overwritten_by_engine
from rowcall.sources.files.place import moved_problem, place_of
from rowcall.sources.files.plan import Table
from rowcall.sources.files.untaken import untaken_files, untaken_parts
from rowcall.sources.interface import SourcesStatus, UnmatchedFile
from rowcall.warehouse.interface import Loading

_STUCK_AFTER = timedelta(hours=1)


def notices(table: Table, entries: Collection[FileEntry], backlog: Backlog) -> list[Attention]:
    """`entries` are all of the table's, or none. An error among the notices fails each load."""
    held = [entry for entry in entries if entry.status in ("loaded", "superseded") and entry.first_seen]
    found = list(_of_backlog(table, backlog))
    if not table.keeps_newest:
        found += [] if table.settings.period else _rewritten_partitions(table, held)
    if table.goes_by_time:
        found += [*_held_up_by_the_future(table, held), *_doubtful_copies(table, held)]
    elif table.settings.mode == "replace":
        found += _held_up_by_a_name(table, held)
    return found


def _notice(table: Table, message: str, severity: Severity = "note") -> Attention:
    return Attention(severity, "table", str(table.relation), message)


def passed_over(table: Table, entries: Collection[FileEntry]) -> str:
    paths = [entry.file for entry in sorted(entries, key=table.age, reverse=True)]
    return (
        f"{table.relation} passed over {counted(len(paths), 'file')}, since it holds a newer extract: {listed(paths)}."
    )


def overruled(table: Table, rows: int) -> str:
    return f"In {table.relation}, a later row with the same key overrules {counted(rows, 'loaded row')}."


def _of_backlog(table: Table, backlog: Backlog) -> Iterator[Attention]:
    if backlog.held_removal:
        yield _notice(table, backlog.held_removal, "error")
    for name, (reason, since) in sorted(backlog.waiting.items()):
        shown = f"{name or '.'}/" if table.goes_by_folder else name
        text = f"{table.relation} waits for {shown}: {reason}"
        if datetime.fromisoformat(since) + _STUCK_AFTER > utc_now():
            yield _notice(table, text)
        else:
            advice = ", or set `wait_for_marker: false` if none will come" if table.goes_by_folder else ""
            yield _notice(table, f"{text} It has waited since {since[:16]} UTC. See to its writer{advice}.", "warning")


def _seen(entry: FileEntry) -> datetime:
    return entry.first_seen or datetime.min


def _held_up_by_the_future(table: Table, entries: Collection[FileEntry]) -> Iterator[Attention]:
    future = min((e for e in entries if e.status == "loaded" and e.is_misdated), key=_seen, default=None)
    if not future:
        return
    outdone = sorted(
        entry.file
        for entry in entries
        if (entry.status == "superseded" or (entry.rows_overruled and table.settings.mode == "merge"))
        and not (entry.is_misdated or entry.copy_of)
        and _seen(entry) >= _seen(future)
        and entry.content_modified < future.content_modified
    )
    if outdone:
        yield _notice(
            table,
            f"{table.relation} passed over {'rows of ' if table.settings.mode == 'merge' else ''}{listed(outdone)}, "
            f"since {future.file} is dated in the future ({future.content_modified:%Y-%m-%d %H:%M} UTC). Touch that "
            "file or remove it, and later files win again.",
            "error",
        )


def _doubtful_copies(table: Table, entries: Collection[FileEntry]) -> Iterator[Attention]:
    """The last delivery repeats an old one. Either that was sent again, or the data is as it was then."""
    if not (newest := max(entries, key=table.age, default=None)):
        return
    of_newest = {entry.file for entry in entries if table.delivery_of(entry) == table.delivery_of(newest)}
    for entry in sorted(entries, key=lambda entry: (entry.modified, entry.file), reverse=True):
        is_last = entry.modified >= newest.content_modified and _seen(entry) >= _seen(newest)
        is_last = is_last and (entry.rows_read > 0 or entry.status == "superseded")
        if entry.copy_of and is_last and not entry.gone_at and of_newest.isdisjoint((entry.copy_of, entry.file)):
            yield _notice(
                table,
                f"{entry.file} is a copy of {entry.copy_of}, so {table.relation} counts it as older than "
                f"{newest.file}. If it was sent again, remove it. If it is new, set `duplicate_files: load`.",
                "warning",
            )
            return


def _held_up_by_a_name(table: Table, entries: Collection[FileEntry]) -> Iterator[Attention]:
    current = max((entry for entry in entries if entry.status == "loaded"), key=table.age, default=None)
    if current and (
        later := sorted(
            entry.file
            for entry in entries
            if entry.status == "superseded"
            and not entry.gone_at
            and _seen(entry) > _seen(current)
            and entry.content_modified > current.trusted_modified
        )
    ):
        yield _notice(
            table,
            f"{table.relation} passed over {listed(later)}, which came after {current.file} but sorts before it. "
            "Rename or remove whichever is misnamed, or set `order_by: modified`.",
            "warning",
        )


def _rewritten_partitions(table: Table, entries: Collection[FileEntry]) -> Iterator[Attention]:
    folders: dict[str, list[FileEntry]] = {folder_of(e.file): [] for e in entries if e.gone_at and e.rows_loaded}
    for entry in entries if folders and table.settings.on_file_deleted == "keep" else ():
        folders.get(folder_of(entry.file), []).append(entry)
    doubled = [e for found in folders.values() for e in overwritten_by_engine(found) if is_engine_output(e.file)]
    if doubled:
        names = sorted({f"{folder_of(entry.file) or '.'}/" for entry in doubled})
        rows = counted(sum(entry.rows_loaded for entry in doubled), "row")
        text = f"{table.relation} holds {rows} of files that went as others came in their place, in {listed(names)}. "
        if table.settings.mode == "append":
            severity: Severity = "warning" if any(is_partition(entry.file) for entry in doubled) else "note"
            yield _notice(table, f"{text}If those hold the same rows again, set `mode: partitions`.", severity)
        else:
            yield _notice(
                table, f"{text}They go when that folder next gets a file. A longer `quiet_period` prevents this."
            )


def add_status(db: Loading, project: Project, status: SourcesStatus) -> None:
    for refused in files_with_status(db, "refused"):
        settings = project.sources.get(refused.source)
        if isinstance(settings, FileSource) and refused.table in settings.tables:  # Or nothing would ever clear it.
            of_table = status.refused_files.setdefault((refused.source, refused.table), [])
            of_table.append(RefusedFile(refused.file, refused.reason))
    for name in sorted({file.source for file in files_with_status(db, "unmatched")}):
        if isinstance(project.sources.get(name), FileSource):
            paths, warnings = untaken_files(project, name, read_entries(db, name, NO_TABLE))
            status.unmatched_files += [UnmatchedFile(name, path) for path in paths]
            status.items += warnings
    for name, source in project.sources.items():
        if isinstance(source, FileSource) and source.is_on:
            if problem := moved_problem(db, name, place_of(project, source)):
                status.items.append(Attention("error", "source", name, problem))
            for table in (tables := Table.all_of(name, source)):
                status.items += _table_status(db, tables, table)


def _table_status(db: Loading, tables: Sequence[Table], table: Table) -> Iterator[Attention]:
    entries = read_entries(db, table.source, table.name)
    yield from notices(table, entries, read_backlog(db, table.source, table.name))
    yield from untaken_parts(tables, table, entries)
    if superseded := [entry for entry in entries if entry.status == "superseded"]:
        yield _notice(table, passed_over(table, superseded))
    if rows := _count_overruled(db, table, [entry for entry in entries if entry.status == "loaded"]):
        if table.settings.mode == "merge" and table.relation in tables_with_erasures(db):
            lacking = counted(rows, "loaded row")
            yield _notice(table, f"{table.relation} lacks {lacking}: erased, or overruled by a later row with its key.")
        else:
            yield _notice(table, overruled(table, rows))


def _count_overruled(db: Loading, table: Table, loaded: Collection[FileEntry]) -> int:
    """In `merge`, a file's rows can be overruled long after it was loaded, so the table itself is asked."""
    if table.settings.mode == "replace" and loaded:
        current = table.delivery_of(max(loaded, key=table.age))
        return sum(entry.rows_overruled for entry in loaded if table.delivery_of(entry) == current)
    if table.settings.mode != "merge" or FILE not in db.columns(table.relation):
        return 0
    held = dict(db.rows(f"select {db.quote(FILE)}, count(*) from {db.name(table.relation)} group by 1"))
    return sum(max(entry.rows_loaded - held.get(entry.file, 0), entry.rows_overruled) for entry in loaded)
