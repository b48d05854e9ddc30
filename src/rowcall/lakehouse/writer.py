"""Writes tables to the lakehouse, in rounds.

A round reads some tables' logs, then queries their changed rows under the warehouse's lock, and then uploads and
commits without that lock. A remote warehouse's rows are downloaded without it too. A commit fails if the log has moved
since it was read, so an older state never follows a newer.
"""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock

from rowcall.config.lakehouse import LakehouseSettings
from rowcall.core import progress
from rowcall.core.errors import Message, RowcallError, StopsTheRun, TransientError
from rowcall.lakehouse.delta import Conflict, DeltaFolder
from rowcall.lakehouse.export import Export, TableExport
from rowcall.lakehouse.report import LakehouseReport, TableWrite
from rowcall.lakehouse.scan import Scan, Table
from rowcall.lakehouse.stores import WritableStore
from rowcall.ledger.lakehouse import DeltaEntry, save_entries
from rowcall.ledger.state import utc_now
from rowcall.sources.files.stores.interface import REQUESTS_AT_ONCE
from rowcall.warehouse.interface import Session

_TABLES_IN_A_ROUND = 100
_ROUND_BYTES = 128 << 20
_TRIES = 4

Sessions = Callable[[], AbstractContextManager[Session]]


@dataclass
class _Job:
    table: Table
    folder: DeltaFolder
    entry: DeltaEntry | None
    """What the ledger is to say. None once the table is dropped."""
    export: Export | None = None
    purge: str | None = None
    """The request that stood when its rows were read."""
    is_dropped: bool = False
    must_repeat: bool = False
    error: RowcallError | None = None


class DeltaWriter:
    def __init__(
        self,
        sessions: Sessions,
        store: WritableStore,
        settings: LakehouseSettings,
        owner: str,
        scratch: Path,
        *,
        check: bool,
    ) -> None:
        """`sessions` gives a session that holds the warehouse's write lock."""
        self._sessions, self._store, self._settings, self._owner = sessions, store, settings, owner
        self._scratch, self._check = scratch, check
        self._report, self._making_files = LakehouseReport(settings.url or ""), Lock()

    def are_intact(self, tables: Sequence[Table]) -> bool:
        """Whether these tables are up to date and have all their files. It deletes old files, and writes none."""
        self._store.connect()
        for start in range(0, len(tables), _TABLES_IN_A_ROUND):
            jobs = [self._job(table) for table in tables[start : start + _TABLES_IN_A_ROUND]]
            if self._find_due(jobs):
                return False
            self._vacuum(jobs)
            if any(job.error for job in jobs):
                return False
        return True

    def write(self, tables: Sequence[Table]) -> LakehouseReport:
        waiting, conflicts = list(tables), Counter[str]()
        self._clear_scratch()
        self._store.connect()
        while waiting:
            jobs = [self._job(table) for table in waiting[:_TABLES_IN_A_ROUND]]
            try:
                self._round(jobs)
            finally:
                self._clear_scratch()
            conflicts.update(job.folder.location for job in jobs if isinstance(job.error, Conflict))
            for job in jobs:
                if isinstance(job.error, Conflict) and conflicts[job.folder.location] < _TRIES:
                    job.must_repeat = True
                elif isinstance(job.error, TransientError):
                    raise job.error
                elif job.error:
                    self._report.failures.append(Message.of(job.error))
            waiting = [job.table for job in jobs if job.must_repeat] + waiting[len(jobs) :]
        self._report.written.sort(key=lambda write: write.table)
        return self._report

    def _job(self, table: Table) -> _Job:
        entry = table.entry
        return _Job(table, DeltaFolder(self._store.below(entry.folder), entry.location, self._owner), entry)

    def _round(self, jobs: list[_Job]) -> None:
        if due := self._find_due(jobs):
            with self._sessions() as db:
                self._read_rows(db, due)
            _for_each(due, self._commit)
            for job in due:
                if job.entry and job.error and not isinstance(job.error, TransientError):
                    job.entry = replace(job.entry, problem=str(job.error))
            with self._sessions() as db:
                kept = [job.entry for job in due if job.entry]
                save_entries(db, kept, forgotten=[job.table.entry for job in due if not job.entry])
        self._vacuum(jobs)

    def _find_due(self, jobs: list[_Job]) -> list[_Job]:
        """Reads each table's log, and gives those that the ledger or their files show to be out of date."""
        _for_each(jobs, self._open)
        return [job for job in jobs if job.error or job.table.is_due or job.folder.files != job.table.entry.files]

    def _vacuum(self, jobs: list[_Job]) -> None:
        if self._check:
            _for_each([job for job in jobs if job.entry and not job.must_repeat], lambda job: job.folder.vacuum())

    def _open(self, job: _Job) -> None:
        if job.table.kind != "gone":
            job.folder.open(check=self._check or job.table.needs_purge)

    def _read_rows(self, db: Session, jobs: list[_Job]) -> None:
        """The ledger learns of a table before the store does, so that no kill can hide one from `erase`."""
        scan, size, entries = Scan.of(db, self._settings), 0, []
        for job in jobs:
            before, table = job.table, scan.tables.get(job.table.relation)
            if not table:  # It has gone before it was written, or another worker has dropped it.
                job.entry = None
                continue
            job.table, job.entry, job.purge = table, table.entry, scan.purge
            if job.error:
                pass
            elif size > _ROUND_BYTES or before.entry.folder != table.entry.folder:
                job.must_repeat = True
            elif table.kind == "gone":
                job.entry, job.is_dropped = replace(table.entry, mark=None, files=None), True
            elif before.kind == "gone":
                job.must_repeat = True
            else:
                with _noting_error(job):
                    size += self._export(db, scan, job)
            entries.append(job.entry)
        save_entries(db, entries)

    def _export(self, db: Session, scan: Scan, job: _Job) -> int:
        """Gives the size on disk of the rows that it has read."""
        table, folder = job.table, job.folder
        if obstacle := scan.obstacle(table):
            if table.needs_purge and not folder.is_empty:
                raise RowcallError(
                    f"{folder.location} cannot be cleared of erased values, since {obstacle}. Run `rowcall build`, "
                    "or delete that folder."
                )
            self._report.waiting.append(f"{table.relation} waits, since {obstacle}.")
            job.entry = replace(table.entry, problem=None, purged=scan.purge)
            return 0
        if not table.may_be_protected and db.landing.protected({table.relation, *table.rests_on}, resolves_tags=True):
            self._withhold(job)
            return 0
        progress.say(f"Reading {table.relation} for the lakehouse")
        self._scratch.mkdir(parents=True, exist_ok=True)
        staged, rows = Path(mkdtemp(dir=self._scratch)), TableExport(db.landing, table.relation)
        # Columns are added in a commit of their own, after which a mart would be what was never published.
        parts = folder.parts_under(rows.schema, may_add_columns=table.kind == "raw")
        order = tuple(json.loads(table.entry.order_by or "[]")) or None
        job.export = rows.read(parts, order, staged)
        # After a kill it must be due, even if a rollback then brings back the state that the ledger knew.
        job.entry = replace(table.entry, mark=None)
        return job.export.size

    def _withhold(self, job: _Job) -> None:
        """A table that readers have already is neither deleted nor left to go stale without a word."""
        table = job.table
        why = "a policy or a tag protects it in the warehouse, and its files would not be masked"
        if not job.folder.is_empty:
            raise RowcallError(
                f"{job.folder.location} is no longer written, since {why}. Add {table.relation} to the lakehouse's "
                "`include_protected` to go on, or to its `exclude` to delete those files."
            )
        self._report.waiting.append(f"{table.relation} is left out, since {why}. `include_protected` lets it in.")
        job.entry = replace(table.entry, mark=table.mark, files=None, row_count=None, problem=None, purged=job.purge)

    def _commit(self, job: _Job) -> None:
        """It commits also if no file has changed: that stops a worker that has read an earlier state."""
        table, export = job.table, job.export
        if job.is_dropped:
            job.folder.drop()
            job.entry = None
            self._report.dropped.append(table.entry.relation)
        elif export:
            progress.say(f"Writing {job.folder.location}")
            with self._making_files:  # One table at a time, for the sake of memory.
                new = export.write_files(job.folder.next_version)
            was_there, files = job.folder.files, job.folder.commit(export, new)
            if table.needs_purge:
                job.folder.purge()
            written, kept = (sum(part.checksum.rows for part in parts) for parts in (new, export.kept))
            job.entry = replace(
                table.entry,
                mark=table.mark,
                files=files,
                order_by=json.dumps(export.order),
                purged=job.purge,
                row_count=written + kept,
                written_at=utc_now(),
                problem=None,
            )
            if files != was_there:
                write = TableWrite(table.entry.relation, written + kept, written, len(new))
                self._report.written.append(write)

    def _clear_scratch(self) -> None:
        if self._scratch.exists():
            shutil.rmtree(self._scratch)


def _for_each(jobs: Sequence[_Job], step: Callable[[_Job], None]) -> None:
    """In threads, since most of the time goes to waiting for the store."""

    def run(job: _Job) -> None:
        with _noting_error(job):
            step(job)

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(run, [job for job in jobs if not job.error]))


@contextmanager
def _noting_error(job: _Job) -> Iterator[None]:
    try:
        yield
    except RowcallError as error:
        if isinstance(error, StopsTheRun) and not isinstance(error, TransientError):  # The round raises that one.
            raise
        job.error = error
