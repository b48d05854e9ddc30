"""Decides which rows a commit keeps among the overruled ones. One that only appends keeps none."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from rowcall.core.names import DELETED, FILE, MODIFIED, SYNCED
from rowcall.ledger.files import FileEntry
from rowcall.raw.overruled import OVERWRITTEN_AT, OverruledRows
from rowcall.sources.files.batch import Batch
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.merge import Merge
from rowcall.warehouse.spool import Spool

_COLUMNS = {"file": "text", "old_time": "timestamp", "fate": "text"}


@contextmanager
def prepare_keeping(
    db: Loading, batch: Batch, change: Change, merge: Merge, *, is_new: bool
) -> Iterator["Keeper | None"]:
    """Call it once the raw table has its new shape. `is_new` says that it did not exist before. Runs DDL."""
    if not change.key or (is_new and not change.latest_by):
        yield None
        return
    kept = OverruledRows.open(db, change.source, change.table)
    db.make_room(kept.relation, change.rows, change.columns)
    known = [(batch.plan.taken[new.file], new) for new in batch.entries if new.file in batch.plan.taken]
    fates = [
        {"file": old.file, "old_time": old.content_modified, "fate": fate}
        for old, new in known
        if (fate := _fate(old, new))
    ]
    keeper = Keeper(db, kept, change, merge, batch.plan.table.settings.mode == "merge")
    if not fates:
        yield keeper
        return
    with closing(Spool(pa.Table.from_pylist(fates))) as rows, db.temp_table(rows, _COLUMNS) as paths:
        yield replace(keeper, paths=paths, fates=frozenset(str(each["fate"]) for each in fates))


def _fate(old: FileEntry, new: FileEntry) -> str | None:
    if new.status == "refused":
        return None
    if old.version == new.version:
        return "read again" if new.status == "loaded" else None
    return "overwritten in no time" if old.content_modified == new.content_modified else "overwritten"


@dataclass(frozen=True)
class Keeper:
    """Its methods run in the commit's transaction, one on each side of the merge."""

    db: Loading
    kept: OverruledRows
    change: Change
    merge: Merge
    is_merge: bool
    paths: str = ""
    """SQL for the paths that the ledger knew, each with its `fate`."""
    fates: frozenset[str] = frozenset()

    def before(self, now: datetime) -> int:
        """Keeps the stored rows that are about to lose, and gives their number."""
        kept, tag, count = self.kept, self.db.quote(OVERWRITTEN_AT), 0
        raw, is_read_again = self.db.name(kept.raw), "false"
        if "read again" in self.fates:  # Such a file brings all its rows anew.
            is_read_again = self._has_fate("t", "read again")
            self.db.execute(f"delete from {kept.name} as t where t.{tag} is null and {is_read_again}")
        if self.is_merge:
            count += kept.add_stored(f"{self.merge.overwritten_rows} and not {is_read_again}", now)
        else:
            is_live = f"not t.{self.db.quote(DELETED)} or {self.merge.was_marked}"
            covered = f"({self.merge.is_covered}) and ({is_live}) and not {is_read_again}"
            count += kept.add_stored(f"{raw} as t where {covered}", now)
        if self._has_ties:
            count += kept.add_stored(f"{raw} as t where {self._has_fate('t', 'overwritten in no time')}", now)
        if self.fates - {"read again"}:
            is_overwritten = f"{self.db.quote(FILE)} in (select file from {self.paths} where fate <> 'read again')"
            self.db.execute(f"update {kept.name} set {tag} = ? where {tag} is null and {is_overwritten}", [now])
        return count

    def after(self, now: datetime, count: int, *, has_losers: bool) -> None:
        """Keeps the batch's rows that have lost. `count` is what `before` gave."""
        quote = self.db.quote
        values = {name: f"s.{quote(name)}" for name in self.change.columns}
        values |= {SYNCED: self.db.timestamp(now), DELETED: "false"}
        if has_losers:
            count += self.kept.add(values, self.merge.losing_rows, now)
        if self._has_ties:
            is_tied = self._has_fate("s", "overwritten in no time")
            count += self.kept.add(values, f"{self.merge.batch} as s where {is_tied}", now)
        if count:
            self.kept.prune(now)

    @property
    def _has_ties(self) -> bool:
        """In `merge` the rows of two versions mix. If they have one time, only a copy of each tells them apart."""
        return self.is_merge and "overwritten in no time" in self.fates

    def _has_fate(self, row: str, fate: str) -> str:
        file, modified = self.db.quote(FILE), self.db.quote(MODIFIED)
        its_time = f" and p.old_time = {row}.{modified}" if self.is_merge else ""
        return f"exists (select 1 from {self.paths} as p where p.fate = '{fate}' and p.file = {row}.{file}{its_time})"
