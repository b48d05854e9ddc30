"""Carries out the plan for one table. Files are read outside the warehouse's lock, and committed inside it."""

from contextlib import closing
from dataclasses import replace

from rowcall import progress
from rowcall.files.batch import Batch
from rowcall.files.commit import check_not_overtaken, commit
from rowcall.files.fetch import Fetcher
from rowcall.files.modes import PROVENANCE, too_many_deletes
from rowcall.files.plan import Plan
from rowcall.files.read import ReadFile
from rowcall.ledger.files import FileEntry
from rowcall.ledger.loads import TableLoad
from rowcall.names import LINE, ROW_ID
from rowcall.warehouse.interface import Session, Warehouse
from rowcall.warehouse.local import with_row_ids


class TableLoader:
    def __init__(self, warehouse: Warehouse, plan: Plan, fetcher: Fetcher) -> None:
        self._warehouse, self._plan, self._fetcher = warehouse, plan, fetcher
        self._table = plan.table
        self._ledger: set[FileEntry] = {*plan.taken.values(), *plan.refused.values()}
        self.load = TableLoad(plan.table.relation)
        """What has been committed so far."""

    def run(self) -> None:
        """Raises Overtaken when another run gets to the same files first."""
        plan = self._plan
        batch = Batch(plan, withdrawn=plan.withdrawn)
        for file in plan.superseded:
            batch.supersede(file)
        if self._table.settings.mode == "replace":
            self._replace(batch)
        else:
            self._add(batch)

    def _add(self, batch: Batch) -> None:
        # Rows that a removed file had overruled must return in the transaction that deletes its rows.
        in_one_go = bool(self._plan.removed) and self._table.settings.mode == "merge"
        with closing(self._fetcher.read_all(self._plan.due)) as files:
            for read in files:
                if not batch.fits(read) or (batch.is_full and not in_one_go):
                    self._commit(self._with_removals(batch) if in_one_go else batch)
                    batch, in_one_go = Batch(self._plan), False
                batch.add(read)
        self._commit(self._with_removals(batch))

    def _replace(self, batch: Batch) -> None:
        """The newest file that is not refused becomes the table."""
        due = list(self._plan.due)
        while due:
            if (read := self._fetcher.read(due.pop())) is None:
                continue
            if not read.refusal and not self._table.settings.key:
                with read.rows as rows:
                    read.rows = with_row_ids(rows, read.columns | PROVENANCE, order_by=LINE)
                read.columns[ROW_ID] = "text"
            with self._warehouse.write() as db:
                self._check_deletes(db, read)
                batch.add(read)
                if not read.refusal:
                    for older in due:
                        batch.supersede(older)
                    self._commit_in(db, self._with_removals(batch))
                    return
        self._commit(self._with_removals(batch))

    def _check_deletes(self, db: Session, read: ReadFile) -> None:
        stored = db.columns(self._table.relation)
        if not read.refusal and (reason := too_many_deletes(db, self._table, read.rows, stored, read.columns)):
            read.refuse(reason)

    def _with_removals(self, batch: Batch) -> Batch:
        batch.entries += [replace(e, status="removed") for e in self._plan.removed if e in self._ledger]
        return batch

    def _commit(self, batch: Batch) -> None:
        if batch.entries or batch.withdrawn:
            with self._warehouse.write() as db:
                self._commit_in(db, batch)

    def _commit_in(self, db: Session, batch: Batch) -> None:
        with closing(batch):
            check_not_overtaken(db, batch, self._ledger)
            progress.say(f"Writing {progress.counted(batch.rows.row_count, 'row')} to {self._table.relation}")
            self.load += commit(db, batch)
        taken = {entry.file for entry in batch.entries if entry.status != "refused"}
        retried = {*(entry.file for entry in batch.entries), *batch.withdrawn}
        self._ledger = {e for e in self._ledger if e.file not in (retried if e.status == "refused" else taken)}
        self._ledger.update(batch.entries)
