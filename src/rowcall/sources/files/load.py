"""Loads a source of files. Safe to run at any moment, and beside another run."""

import time
from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import replace

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import Message, RowcallError, SettingsError, TransientError, WorkIsDue
from rowcall.core.wording import counted
from rowcall.ledger import files as ledger
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.file_sources import Backlog, write_backlog
from rowcall.ledger.loads import LoadReport, Refusal, TableLoad
from rowcall.ledger.state import utc_now
from rowcall.ledger.tables import read_tables
from rowcall.raw.history import lacking_history
from rowcall.raw.move import move_tables
from rowcall.raw.shape import shape_table
from rowcall.sources.files.commit import ConcurrentLoad, catch_up_history
from rowcall.sources.files.content import Contents
from rowcall.sources.files.direct import DirectReader
from rowcall.sources.files.fetch import Fetcher
from rowcall.sources.files.known import Known
from rowcall.sources.files.modes import column_types
from rowcall.sources.files.notices import Notice, notices, overruled, passed_over
from rowcall.sources.files.place import misplaced_tables, place_of
from rowcall.sources.files.plan import Plan, Table, is_version
from rowcall.sources.files.settling import LONGEST_PAUSE
from rowcall.sources.files.stores.interface import Store
from rowcall.sources.files.survey import Misplaced, Survey, Surveyor, open_files
from rowcall.sources.files.table_load import TableLoader
from rowcall.warehouse.interface import Session

_ATTEMPTS = 3


def load_files(
    project: Project,
    name: str,
    *,
    paths: Collection[str] | None = None,
    resync: Collection[str] | None = None,
    store: Store | None = None,
    only_if_idle: bool = False,
) -> LoadReport:
    """Loads what is new or changed.

    `paths` are a hint from an event: only those are looked at, and the store is not listed.
    `resync` names tables whose files are all read again; an empty collection names them all.
    With `only_if_idle` it raises WorkIsDue if there is anything to load.
    """
    source = project.source_of(name, FileSource)
    if unknown := set(resync or ()) - source.tables.keys():
        raise SettingsError(f"The source {name} has no table {', '.join(sorted(unknown))}.")
    if not source.is_on:
        return LoadReport(name, notes=("Switched off: its url is empty.",))
    tables = Table.all_of(name, source)
    again = set() if resync is None else set(resync or source.tables)
    warehouse, place = open_warehouse(project), place_of(project, source)
    paths = None if again else paths
    with closing(Contents(store or open_files(project, source))) as contents:
        surveyor = Surveyor(name, source, place, tables, warehouse, contents, again, [], only_if_idle=only_if_idle)
        try:
            surveys = surveyor.survey(tables, paths)
        except Misplaced:
            if only_if_idle:
                raise WorkIsDue from None
            with warehouse.write() as db:
                surveyor.notes += move_tables(db, name, misplaced_tables(db, name, source))
            surveys = surveyor.survey(tables, paths)
        if only_if_idle and any(survey.plan.has_work or _pause_for(survey) for survey in surveys):
            raise WorkIsDue
        return _SourceLoad(surveyor).run(surveys)


class _SourceLoad:
    def __init__(self, surveyor: Surveyor) -> None:
        self.surveyor, self.warehouse = surveyor, surveyor.warehouse
        self.name, self.tables, self.notes = surveyor.name, surveyor.tables, surveyor.notes
        self.loads = {table.name: TableLoad(table.relation) for table in self.tables}
        self.problems: list[str] = []
        self.notices: dict[str, list[Notice]] = {}
        self.attempts: Counter[str] = Counter()

    def run(self, surveys: list[Survey]) -> LoadReport:
        """A table with a delivery that is about to hold still comes last, after one pause."""
        pauses = {s.plan.table.name: seconds for s in surveys if (seconds := _pause_for(s))}
        end = time.monotonic() + max(pauses.values(), default=0)
        self._see_through([survey for survey in surveys if survey.plan.table.name not in pauses])
        if pauses:
            progress.say(f"Waiting for files of {self.name} to hold still")
            time.sleep(max(end - time.monotonic(), 0))
            paused = [table for table in self.tables if table.name in pauses]
            self._see_through(self.surveyor.survey(paused, surveys[0].paths))
        return self._finish()

    def _see_through(self, surveys: list[Survey]) -> None:
        while outdated := [survey.plan.table for survey in surveys if not self._carry_out(survey)]:
            surveys = self.surveyor.survey(outdated, surveys[0].paths)

    def _carry_out(self, survey: Survey) -> bool:
        """False when the table must be planned again. A table that fails holds up no other."""
        plan, stored, source = survey.plan, survey.stored.columns, self.surveyor.source
        table, contents = plan.table, self.surveyor.contents
        fetcher = Fetcher(contents, plan, stored, self.problems)
        has_stage = plan.has_work and source.stage and source.is_bucket and self.warehouse.capabilities.external_stages
        direct = DirectReader(source, contents.store, plan, stored, self.notes) if has_stage else None
        loader = TableLoader(self.warehouse, plan, fetcher, direct)
        try:
            if plan.has_work:
                loader.run()
        except ConcurrentLoad:
            return False
        except TransientError:
            raise
        except RowcallError as error:
            self.problems.append(Message.of(error, f"{table.relation} was not loaded: "))
        finally:
            self.loads[table.name] += loader.load
        if plan.removed and table.settings.mode == "merge":
            self._keep_due(plan, fetcher.missed)
        if direct and (fetched := loader.load.files + len(loader.load.refusals) - loader.direct_files):
            count = counted(fetched, "file")
            self.notes.append(f"{count} of {table.relation} went through this worker, not through the stage.")
        self._take_stock(survey, loader)
        return self._is_done_with(fetcher.changed)

    def _is_done_with(self, changed: Collection[str]) -> bool:
        """Files that changed after they were listed are looked at again, a few times."""
        self.attempts.update(changed)
        self.surveyor.changed.update(changed)
        if any(self.attempts[path] < _ATTEMPTS for path in changed):
            return False
        self.problems += [f"{path} kept changing while it was read. The next run tries it again." for path in changed]
        return True

    def _take_stock(self, survey: Survey, loader: TableLoader) -> None:
        """Notes what was left undone, for this load's report and for `rowcall status`."""
        plan, before, paths = survey.plan, survey.stored.backlog, survey.paths
        waiting = {name: wait for name, wait in before.waiting.items() if paths is not None and name not in paths}
        for name, wait in survey.waits.items():
            since = before.waiting[name][1] if name in before.waiting else utc_now().isoformat(" ")
            waiting[name] = [wait.reason, since]
        held = loader.held_removal if paths is None else before.held_removal
        if (backlog := Backlog(waiting, held, survey.has_markers)) != before:
            with self.warehouse.write() as db:
                write_backlog(db, self.name, plan.table.name, backlog)
        has_all = paths is None or plan.table.settings.mode == "replace"
        self.notices[plan.table.name] = notices(plan.table, loader.ledger if has_all else (), backlog)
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

    def _catch_up_history(self, table: Table) -> None:
        try:
            with self.warehouse.write() as db:
                self.loads[table.name] += catch_up_history(db, table)
        except TransientError:
            raise
        except RowcallError as error:
            self.problems.append(Message.of(error, f"The history of {table.relation} was not written: "))

    def _finish(self) -> LoadReport:
        """Once a source has data, its tables without files exist too, empty, so that their models build."""
        with self.warehouse.read() as db:
            existing = db.relations()
            empty = [table for table in self.tables if table.settings.columns and table.relation not in existing]
            has_data = empty and any(s.source == self.name and s.loaded_at for s in read_tables(db).values())
            behind = lacking_history(db, (table.relation for table in self.tables if table.keeps_history), existing)
            refused = [file for file in ledger.files_with_status(db, "refused") if file.source == self.name]
        if has_data:
            with self.warehouse.write() as db:
                for table in empty:
                    if not db.columns(table.relation) and not _has_loaded_files(db, table):
                        shape_table(db, self.name, table.relation, column_types(table, {}, {}))
                        behind |= {table.relation} if table.keeps_history else set()
        if behind and self.surveyor.only_if_idle:
            raise WorkIsDue
        for table in (table for table in self.tables if table.relation in behind):
            self._catch_up_history(table)
        for table in self.tables:
            if rows := self.loads[table.name].rows_overruled:
                self.notes.append(overruled(table, rows))
            for notice in self.notices.get(table.name, ()):
                (self.problems if notice.level == "problem" else self.notes).append(notice.text)
        loads = []
        for name, load in self.loads.items():
            new = {refusal.file for refusal in load.refusals}
            standing = tuple(Refusal(r.file, r.reason, r.file in new) for r in refused if r.table == name)
            loads.append(replace(load, refusals=standing))
        return LoadReport(
            self.name, tuple(loads), tuple(dict.fromkeys(self.problems)), tuple(dict.fromkeys(self.notes))
        )


def _has_loaded_files(db: Session, table: Table) -> bool:
    return any(entry.status == "loaded" for entry in ledger.read_entries(db, table.source, table.name))


def _pause_for(survey: Survey) -> float:
    return max((w.seconds for w in survey.waits.values() if w.seconds and w.seconds <= LONGEST_PAUSE), default=0)
