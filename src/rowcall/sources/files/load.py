"""Loads a source of files. Safe to run at any moment, and beside another run.

`load_files` has `Scanner.scan` plan each table. `TableLoader.run` reads the files that are due into batches, and
`commit` writes each batch with its entries in the ledger.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.attention import Attention
from rowcall.core.errors import Message, RowcallError, SettingsError, TransientError
from rowcall.core.relation import Relation
from rowcall.core.retries import attempts
from rowcall.core.wording import counted, listed
from rowcall.ledger import files as ledger
from rowcall.ledger.file_sources import Backlog, write_backlog
from rowcall.ledger.loads import LoadReport, Refusal, TableLoad
from rowcall.ledger.state import utc_now
from rowcall.ledger.tables import read_tables
from rowcall.raw.history import lacking_history
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.raw.move import move_tables
from rowcall.raw.shape import shape_table
from rowcall.sources.files.commit import ConcurrentLoad, catch_up_history
from rowcall.sources.files.direct import DirectReader
from rowcall.sources.files.fetch import Fetcher
from rowcall.sources.files.known import Known
from rowcall.sources.files.masking import mask_stored_rows, tables_to_mask
from rowcall.sources.files.modes import column_types
from rowcall.sources.files.notices import notices, overruled, passed_over
from rowcall.sources.files.place import misplaced_tables
from rowcall.sources.files.plan import Plan, Table, is_version
from rowcall.sources.files.scan import Scanner, TableScan
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.stores.interface import Store
from rowcall.sources.files.table_load import TableLoader
from rowcall.sources.files.untaken import untaken_parts
from rowcall.sources.interface import DueLoad, due_moves, with_histories
from rowcall.warehouse.interface import Loading

_ATTEMPTS = 3


def load_files(
    project: Project,
    name: str,
    *,
    paths: Collection[str] | None = None,
    resync: Collection[str] | None = None,
    store: Store | None = None,
) -> LoadReport:
    """Loads what is new or changed.

    `paths` are a hint from an event: only those are looked at, and the store is not listed.
    `resync` names tables whose files are all read again; an empty collection names them all.
    """
    source = project.source_of(name, FileSource)
    if unknown := set(resync or ()) - source.tables.keys():
        raise SettingsError(f"The source {name} has no table {', '.join(sorted(unknown))}.")
    if not source.is_on:
        return LoadReport(name, notes=("Switched off: its url is empty.",))
    again = set() if resync is None else set(resync or source.tables)
    with closing(Scanner(project, name, store or open_store(project, source), again)) as scanner:
        mask_stored_rows(scanner.warehouse, name, source)
        load = _SourceLoad(scanner)
        scans = load.scan(scanner.tables, None if again else paths)
        # A table with a delivery that is about to hold still comes last, after one pause.
        end = time.monotonic() + max((seconds for scan in scans for seconds in scan.pauses.values()), default=0)
        load.load_tables([scan for scan in scans if not scan.pauses])
        if paused := [scan.plan.table for scan in scans if scan.pauses]:
            progress.say(f"Waiting for files of {name} to hold still")
            time.sleep(max(end - time.monotonic(), 0))
            load.load_tables(load.scan(paused, scans[0].paths))
        left = load.read_leftovers()
        load.complete_tables(left)
        return load.report(left.refused)


def report_if_up_to_date(project: Project, name: str) -> LoadReport | None:
    """Gives the report of a load that has no row to write and no news of a file to enter, or None if one must run."""
    with closing(Scanner(project, name, open_store(project, project.source_of(name, FileSource)))) as scanner:
        load, found = _SourceLoad(scanner), scanner.scan(scanner.tables)
        has_files_due = any(scan.plan.has_work or scan.pauses for scan in found.tables)
        if found.moves or found.updates or has_files_due or tables_to_mask(scanner.warehouse, name, scanner.source):
            return None
        if (left := load.read_leftovers()).to_create or left.lacking_history:
            return None
        load.notes += found.notes
        load.load_tables(found.tables)  # No plan has work, so this only notes what waits.
        return load.report(left.refused)


def due_loads(project: Project, name: str) -> list[DueLoad]:
    """Says what a load would take. It changes nothing."""
    with closing(Scanner(project, name, open_store(project, project.source_of(name, FileSource)))) as scanner:
        found = scanner.scan(scanner.tables)
    if found.moves:
        return due_moves(found.moves)
    due = [DueLoad(scan.plan.table.relation, reason) for scan in found.tables if (reason := _why_due(scan))]
    keeping = {table.relation for table in scanner.tables if table.keeps_history}
    with scanner.warehouse.read() as db:
        return with_histories(due, keeping, lacking_history(db, keeping, db.relations()))


def _why_due(scan: TableScan) -> str:
    plan = scan.plan
    paths = [*(file.path for file in plan.due), *scan.pauses]
    again = {file.path for file in plan.due if plan.was_loaded(file)}
    kinds = {
        "new file": [path for path in paths if path not in plan.taken],
        "changed file": [path for path in paths if path in plan.taken and path not in again],
        "removed file": [entry.file for entry in plan.removed],
    }
    reasons = [f"{counted(len(found), kind)}: {listed(found)}" for kind, found in kinds.items() if found]
    return "; ".join([*reasons, *([f"{counted(len(again), 'file')} to read again"] if again else [])])


@dataclass(frozen=True)
class _Leftovers:
    """What is left to do and to say once no file is due."""

    to_create: list[Table]
    lacking_history: set[Relation]
    refused: list[ledger.NotedFile]


class _SourceLoad:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self.warehouse, self.name, self.tables = scanner, scanner.warehouse, scanner.name, scanner.tables
        self.loads = {table.name: TableLoad(table.relation) for table in self.tables}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.notices: dict[str, list[Attention]] = {}
        self.attempts: Counter[str] = Counter()
        self.stored: set[str] = set()
        """The tables that a scan has found in the warehouse."""
        self.may_have_refused = False

    def scan(self, tables: Sequence[Table], paths: Collection[str] | None) -> list[TableScan]:
        """Plans these tables, and tells the ledger what the scan has found out about their files."""
        for attempt in attempts(ConcurrentLoad):
            with attempt:
                if (found := self.scanner.scan(tables, paths)).moves:
                    with self.warehouse.write() as db:
                        self.notes += move_tables(db, self.name, misplaced_tables(db, self.name, self.scanner.source))
                    found = self.scanner.scan(tables, paths)
                for update in found.updates:
                    with self.warehouse.write() as db:
                        update(db)
        self.notes += found.notes
        self.may_have_refused |= any(e.status == "refused" for scan in found.tables for e in scan.stored.entries)
        if any(scan.paths is not None for scan in found.tables):  # It has not read every entry.
            with self.warehouse.read() as db:
                self.may_have_refused |= bool(ledger.files_with_status(db, "refused"))
        self.stored |= {scan.plan.table.name for scan in found.tables if scan.stored.columns}
        return found.tables

    def load_tables(self, scans: list[TableScan]) -> None:
        while outdated := [scan.plan.table for scan in scans if not self._load_table(scan)]:
            scans = self.scan(outdated, scans[0].paths)

    def _load_table(self, scan: TableScan) -> bool:
        """False when the table must be planned again."""
        plan, stored, source = scan.plan, scan.stored.columns, self.scanner.source
        table, contents = plan.table, self.scanner.contents
        masker = Masker.open(self.warehouse, table.relation, mask_of(table.settings))
        fetcher = Fetcher(contents, plan, stored, self.problems, masker)
        has_stage = plan.has_work and source.stage and source.is_bucket and self.warehouse.capabilities.external_stages
        direct = DirectReader(source, contents.store, plan, stored, self.notes) if has_stage else None
        loader = TableLoader(self.warehouse, plan, fetcher, direct)
        try:
            with self._alone(f"{table.relation} was not loaded: "):
                if plan.has_work:
                    loader.run()
        except ConcurrentLoad:
            return False
        finally:
            self.loads[table.name] += loader.load
        if plan.removed and table.settings.mode == "merge":
            self._keep_due(plan, fetcher.missed)
        if direct and (fetched := loader.load.files + len(loader.load.refusals) - loader.direct_files):
            count = counted(fetched, "file")
            self.notes.append(f"{count} of {table.relation} went through this worker, not through the stage.")
        self._take_stock(scan, loader)
        return self._is_done_with(fetcher.changed)

    @contextmanager
    def _alone(self, prefix: str) -> Iterator[None]:
        """What goes wrong in the block is one table's problem, and holds up no other."""
        try:
            yield
        except TransientError:
            raise
        except RowcallError as error:
            self.problems.append(Message.of(error, prefix))

    def _is_done_with(self, changed: Collection[str]) -> bool:
        """Files that changed after they were listed are looked at again, a few times."""
        self.attempts.update(changed)
        self.scanner.changed.update(changed)
        if any(self.attempts[path] < _ATTEMPTS for path in changed):
            return False
        self.problems += [f"{path} kept changing while it was read. The next run tries it again." for path in changed]
        return True

    def _take_stock(self, scan: TableScan, loader: TableLoader) -> None:
        """Notes what was left undone, for this load's report and for `rowcall status`."""
        plan, before, paths = scan.plan, scan.stored.backlog, scan.paths
        waiting = {name: wait for name, wait in before.waiting.items() if paths is not None and name not in paths}
        for name, wait in scan.waits.items():
            since = before.waiting[name][1] if name in before.waiting else utc_now().isoformat(" ")
            waiting[name] = [wait.reason, since]
        held = loader.held_removal if paths is None else before.held_removal
        if (backlog := Backlog(waiting, held, scan.has_markers)) != before:
            with self.warehouse.write() as db:
                write_backlog(db, self.name, plan.table.name, backlog)
        has_all = paths is None or plan.table.settings.mode == "replace"
        self.notices[plan.table.name] = notices(plan.table, loader.ledger if has_all else (), backlog)
        self.notices[plan.table.name] += untaken_parts(self.tables, plan.table, loader.ledger)
        self.notes += loader.notes
        superseded = [entry for entry in loader.ledger if entry.status == "superseded"]
        if new := [entry for entry in superseded if not is_version(plan.taken.get(entry.file), entry)]:
            self.notes.append(passed_over(plan.table, new))

    def _keep_due(self, plan: Plan, paths: Collection[str]) -> None:
        """For files that count as loaded, though the table lacks rows of theirs."""
        if entries := [entry for path in paths if (entry := plan.taken.get(path)) and entry.settings]:
            known = Known(plan.table, [*entries, *plan.refused.values()], {}, is_complete=False)
            for entry in entries:
                known.update(entry, settings=None)
            with self.warehouse.write() as db, suppress(ConcurrentLoad):
                known.save(db)

    def read_leftovers(self) -> _Leftovers:
        are_there = all(self.loads[t.name].rows_loaded or t.name in self.stored for t in self.tables)
        needs_catalog = not are_there or any(table.keeps_history for table in self.tables)
        if not (needs_catalog or self.may_have_refused or any(load.refusals for load in self.loads.values())):
            return _Leftovers([], set(), [])
        with self.warehouse.read() as db:
            existing = db.relations() if needs_catalog else {table.relation for table in self.tables}
            empty = [
                t for t in self.tables if t.settings.columns and t.relation not in existing and not _has_files(db, t)
            ]
            has_data = empty and any(s.source == self.name and s.loaded_at for s in read_tables(db).values())
            behind = lacking_history(db, (table.relation for table in self.tables if table.keeps_history), existing)
            refused = [file for file in ledger.files_with_status(db, "refused") if file.source == self.name]
        return _Leftovers(empty if has_data else [], behind, refused)

    def complete_tables(self, left: _Leftovers) -> None:
        """Once a source has data, its tables without files exist too, empty, so that their models build."""
        behind = set(left.lacking_history)
        for table in left.to_create:
            with self.warehouse.write() as db:
                if not db.columns(table.relation) and not _has_files(db, table):
                    shape_table(db, self.name, table.relation, column_types(table, {}, {}))
                    behind |= {table.relation} if table.keeps_history else set()
        for table in (table for table in self.tables if table.relation in behind):
            with self._alone(f"The history of {table.relation} was not written: "), self.warehouse.write() as db:
                self.loads[table.name] += catch_up_history(db, table)

    def report(self, refused: Sequence[ledger.NotedFile]) -> LoadReport:
        for table in self.tables:
            if rows := self.loads[table.name].rows_overruled:
                self.notes.append(overruled(table, rows))
            for notice in self.notices.get(table.name, ()):
                (self.problems if notice.severity == "error" else self.notes).append(notice.message)
        loads = []
        for name, load in self.loads.items():
            new = {refusal.file for refusal in load.refusals}
            standing = tuple(Refusal(r.file, r.reason, r.file in new) for r in refused if r.table == name)
            loads.append(replace(load, refusals=standing))
        return LoadReport(
            self.name, tuple(loads), tuple(dict.fromkeys(self.problems)), tuple(dict.fromkeys(self.notes))
        )


def _has_files(db: Loading, table: Table) -> bool:
    return any(entry.status == "loaded" for entry in ledger.read_entries(db, table.source, table.name))
