"""Carries out the plan for one table. Files are read outside the warehouse's lock, and committed inside it.

On the direct path the warehouse does the reading, into tables of the session that commits, and so inside the lock.
"""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from rowcall.core import progress
from rowcall.core.names import FILE
from rowcall.core.wording import counted
from rowcall.ledger.files import FileEntry
from rowcall.ledger.loads import TableLoad
from rowcall.ledger.records import is_among
from rowcall.sources.files.batch import Batch
from rowcall.sources.files.commit import check_no_concurrent_load, commit
from rowcall.sources.files.direct import DirectReader
from rowcall.sources.files.fetch import Fetcher
from rowcall.sources.files.guards import (
    complement_each_other,
    growth,
    repeated_keys,
    shrinking_overwrites,
    too_much_removed,
    unfit_to_replace,
)
from rowcall.sources.files.plan import Plan, is_version
from rowcall.sources.files.read import ReadFile
from rowcall.sources.files.repeats import repeated_rows
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.warehouse.external_stage import StoredRows
from rowcall.warehouse.interface import Landing, Loading


class TableLoader:
    def __init__(self, warehouse: Landing, plan: Plan, fetcher: Fetcher, direct: DirectReader | None = None) -> None:
        self._warehouse, self._plan, self._fetcher = warehouse, plan, fetcher
        self._table = plan.table
        self._direct = None if plan.table.goes_by_folder else direct  # It cannot promise a folder's files together.
        self._grown = 0
        self._parts = dict(plan.numbered_parts)
        self.ledger: set[FileEntry] = {*plan.taken.values(), *plan.refused.values()}
        """The table's entries, with what has been committed so far."""
        self.load = TableLoad(plan.table.relation)
        """What has been committed so far."""
        self.direct_files = 0
        """How many of those files came through the stage."""
        self.notes: list[str] = []
        self.held_removal: str | None = None
        """Why the rows of files that have gone were not deleted."""

    def run(self) -> None:
        """Raises ConcurrentLoad when another run gets to the same files first."""
        plan = self._plan
        batch = Batch(plan, withdrawn=list(plan.withdrawn))
        for file in self._fetcher.with_checksums(plan.superseded):
            batch.supersede(file)
        if self._table.settings.mode != "replace":
            self._add(batch)
        elif (self._table.keeps_history or self._table.settings.max_changed_rows < 1) and len(plan.deliveries) > 1:
            self._replace_in_turn(batch)
        elif not self._replace_directly(batch):
            self._replace(batch, list(plan.deliveries.values()))

    def _add(self, batch: Batch) -> None:
        plan = self._plan
        # Rows that a removed file had overruled must return in the transaction that deletes its rows.
        in_one_go = bool(plan.removed) and self._table.settings.mode == "merge"
        loaded = set() if in_one_go else self._add_directly()
        with closing(self._fetcher.read_all(file for file in plan.due if file.path not in loaded)) as files:
            for name, reads in groupby(files, key=lambda read: self._table.delivery_of(read.file)):
                if delivery := self._gather(reads, plan.deliveries[name]):
                    if not in_one_go and (batch.is_full or not batch.fits(delivery.columns)):
                        self._commit(batch)
                        batch = Batch(plan)
                    batch.take(delivery)
        self._commit(batch, is_last=True)

    def _gather(self, reads: Iterable[ReadFile], files: Sequence[StoredFile]) -> Batch | None:
        """One delivery, loaded or refused as a whole. None if one of its files could not be had."""
        delivery = Batch(self._plan)
        for read in reads:
            if read.file.copy_of and read.rows_read and not (read.refusal or self._table.has_order):
                read.refuse(
                    f"it is a copy of {read.file.copy_of}, and would double its rows. Remove it, or set "
                    "`duplicate_files: load`."
                )
            delivery.add(read)
        if len(delivery.entries) < len(files):
            delivery.close()
            return None
        delivery.refuse({entry.file: entry.reason or "" for entry in delivery.having("refused")})
        return delivery

    def _add_directly(self) -> set[str]:
        """Gives the paths that it loaded. The rest may follow later, since the order of loading decides nothing."""
        loaded: set[str] = set()
        if self._direct:
            plain = [file for file in self._plan.due if self._table.keeps_newest or not file.copy_of]
            for files in map(self._fetcher.with_checksums, self._direct.shares(plain)):
                with self._warehouse.write() as db, closing(self._direct.read(db, files)) as batches:
                    for batch in batches:
                        _leave_out(db, batch, repeated_keys(batch, db) | self._shrinking(db, batch))
                        _leave_out(db, batch, repeated_rows(db, batch, self.notes))
                        if batch.entries:
                            self._commit_in(db, batch)
                            self._fetcher.learn(batch.columns)
                            loaded.update(entry.file for entry in batch.entries)
        return loaded

    def _replace_directly(self, rest: Batch) -> bool:
        """Only the newest file, and only if it is sure to be taken. `rest` is what else the ledger must note."""
        if not (self._direct and self._direct.shares(self._plan.due[-1:])):
            return False
        if self._plan.due[-1].path in {*self._parts, *self._plan.written_together}:
            return False
        *others, newest = self._fetcher.with_checksums(self._plan.due)
        with self._warehouse.write() as db, closing(self._direct.read(db, [newest])) as batches:
            batch = next(batches, None)
            if batch is None or repeated_keys(batch, db) or unfit_to_replace(db, batch):
                return False
            batch.take(rest)
            for older in others:
                batch.supersede(older)
            self._commit_in(db, batch, is_last=True)
        return True

    def _replace_in_turn(self, batch: Batch) -> None:
        """No new delivery is passed over, since each makes versions or is compared with the next. The others have."""
        due = list(self._plan.deliveries.values())
        taken = self._plan.taken
        new = [files for files in due[:-1] if not all(is_version(taken.get(file.path), file) for file in files)]
        for files in new:
            if not (delivery := self._read_extract(files)):
                self._commit(batch)
                return
            with self._warehouse.write() as db:
                if delivery.having("loaded") and (reason := unfit_to_replace(db, delivery)):
                    delivery.refuse({delivery.entries[0].file: reason})
                if delivery.having("loaded"):
                    self._commit_in(db, delivery)
                    due = due[due.index(files) + 1 :]
                else:
                    delivery.close()
        self._replace(batch, due)

    def _replace(self, batch: Batch, due: list[list[StoredFile]]) -> None:
        """The newest delivery that is not refused becomes the table. While it cannot be had, no older one does."""
        while due and (delivery := self._read_extract(due.pop())):
            if not delivery.having("loaded"):
                batch.take(delivery)
                continue
            older = self._fetcher.with_checksums([file for files in due for file in files])
            with self._warehouse.write() as db:
                if reason := unfit_to_replace(db, delivery):
                    delivery.refuse({delivery.entries[0].file: reason})
                    batch.take(delivery)
                    continue
                delivery.take(batch)
                for file in older:
                    delivery.supersede(file)
                self._commit_in(db, delivery, is_last=True)
                return
        self._commit(batch, is_last=True)

    def _read_extract(self, files: Sequence[StoredFile]) -> Batch | None:
        path = files[0].path
        if path in self._parts:
            [file] = self._fetcher.with_checksums(files)
            return self._gather([ReadFile(file, refusal=self._as_part(path))], files)
        with closing(self._fetcher.read_all(files)) as reads:
            delivery = self._gather(reads, files)
        if delivery:
            delivery.refuse(repeated_keys(delivery))
        if delivery and delivery.having("loaded") and self._proves_a_part(path, delivery):
            delivery.refuse({path: self._as_part(path)})
        if delivery and delivery.having("loaded"):
            delivery.add_row_ids()
        return delivery

    def _proves_a_part(self, path: str, delivery: Batch) -> bool:
        others = [file for file in self._plan.written_together.get(path, ()) if file.path != path]
        if not (others and (other := self._fetcher.read(others[-1]))):
            return False
        with closing(other):
            if complement_each_other(delivery, other):
                self._parts |= {file.path: path for file in others} | {path: other.file.path}
        return path in self._parts

    def _as_part(self, path: str) -> str:
        return (
            f"it and {self._parts[path]} look like parts of one extract, and `mode: replace` would keep only one. Set "
            "`parts: true` if a folder's files are the table together, or `parts: false` if each is the whole table."
        )

    def _shrinking(self, db: Loading, batch: Batch) -> dict[str, str]:
        return {} if self._table.keeps_newest else shrinking_overwrites(db, batch)

    def _removals(self, db: Loading, batch: Batch) -> list[FileEntry]:
        """They wait for a missed file, whose rows may have to take the place of theirs."""
        if self._fetcher.missed and self._table.settings.mode != "append":
            return []
        refused = {
            self._table.delivery_of(entry) for entry in self.ledger | {*batch.entries} if entry.status == "refused"
        }
        gone = [
            entry
            for entry in self.ledger.intersection(self._plan.removed).difference(batch.replaced)
            if not (self._table.goes_by_folder and self._table.delivery_of(entry) in refused)
        ]
        self.held_removal = too_much_removed(db, batch, gone, self._grown) if gone else None
        return [] if self.held_removal else gone

    def _commit(self, batch: Batch, *, is_last: bool = False) -> None:
        if batch.entries or batch.withdrawn or (is_last and self._plan.removed):
            batch.refuse(repeated_keys(batch))
            with self._warehouse.write() as db:
                batch.refuse(self._shrinking(db, batch))
                batch.refuse(repeated_rows(db, batch, self.notes))
                self._commit_in(db, batch, is_last=is_last)

    def _commit_in(self, db: Loading, batch: Batch, *, is_last: bool = False) -> None:
        with closing(batch):
            gone = [*batch.replaced, *(self._removals(db, batch) if is_last and self._plan.removed else ())]
            self._grown += growth(batch)
            batch.entries += [replace(entry, status="removed") for entry in gone]
            check_no_concurrent_load(db, batch, self.ledger)
            progress.say(f"Writing {counted(batch.good_rows.row_count, 'row')} to {self._table.relation}")
            self.load += commit(db, batch)
        self.direct_files += len(batch.having("loaded")) if batch.stored_rows else 0
        taken = {entry.file for entry in batch.entries if entry.status != "refused"}
        retried = {*(entry.file for entry in batch.entries), *batch.withdrawn}
        self.ledger = {e for e in self.ledger if e.file not in (retried if e.status == "refused" else taken)}
        self.ledger.update(batch.entries)


def _leave_out(db: Loading, batch: Batch, paths: Iterable[str]) -> None:
    """Takes files out of a batch of the direct path. The worker then reads them, and says what is wrong."""
    if batch.stored_rows and (unwanted := set(paths)):
        batch.entries = [entry for entry in batch.entries if entry.file not in unwanted]
        table = batch.stored_rows.table
        db.execute(f"delete from {table} where {is_among(db.quote(FILE), unwanted)}", sorted(unwanted))
        batch.stored_rows = StoredRows(table, sum(entry.rows_loaded for entry in batch.entries))
