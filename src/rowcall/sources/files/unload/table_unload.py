"""Unloads files from one table: says what that does, fetches what it needs, and writes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta

from rowcall.core.names import FILE, OUTDATED, SYNCED
from rowcall.core.wording import counted, listed
from rowcall.ledger import unloaded as ledger
from rowcall.ledger.files import FileEntry
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.ledger.unloaded import FileVersion, UnloadedFile
from rowcall.raw.history import stored_history
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.raw.overruled import OverruledRows
from rowcall.sources.files.batch import Batch
from rowcall.sources.files.content import Contents, is_own
from rowcall.sources.files.periods import mark_outdated, release_outdated
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.sources.files.unload.choice import FileRecords, name_of, seen_at
from rowcall.sources.files.unload.history import prepare_history
from rowcall.sources.files.unload.outcome import Outcome
from rowcall.sources.files.unload.rows import prepare_rows
from rowcall.sources.files.unload.shortfall import (
    Holdings,
    Shortfall,
    find_shortfalls,
    in_store,
    prepare_refill,
    read_again,
    salvage,
)
from rowcall.sources.files.unload.unrecorded import first_commit, may_have_overwritten, version_before
from rowcall.sources.unloading import Arrival, TableUnload
from rowcall.warehouse.interface import Loading


class FilesUnload(TableUnload):
    def __init__(self, db: Loading, records: FileRecords, gone: Sequence[FileVersion], contents: Contents) -> None:
        """It only reads, and asks nothing of the store yet."""
        self._table, self._contents, self._columns = records.table, contents, db.columns(records.table.relation)
        table, holdings = records.table, Holdings(db, records.table)
        self._masker = Masker.of(db, table.relation, mask_of(table.settings))
        self._commits = {
            version: commit
            for version in gone
            if version.entry.status != "refused"
            and (version.entry.status != "superseded" or holdings.of(version, version.entry.content_modified))
            and (commit := first_commit(db, table, version.entry))
        }
        self._unrecorded = {v: c for v, c in self._commits.items() if may_have_overwritten(db, records, v.entry)}
        for version, commit in self._unrecorded.items() if self._columns else ():
            records.earlier[version.entry.file] += filter(None, [version_before(db, records, version.entry, commit)])
        self._outcome = outcome = Outcome(records, gone, holdings.of_present_versions)
        times = sorted({commit.at for commit in self._commits.values()})
        self._history = stored_history(db, table.relation) if times else None
        self.arrivals = [Arrival(table.relation, tuple(times), self._came_once(db))] if times else []
        self.arrivals += [Arrival(self._history, tuple(times), came_once=False)] if self._history else []
        self._since = min(times, default=None)
        self._shortfalls = find_shortfalls(outcome, holdings, self._since) if self._columns else []
        self._stored: dict[Shortfall, StoredFile] = {}
        self._checksums: dict[FileVersion, str | None] = {}
        self._batch: Batch | None = None

    def _came_once(self, db: Loading) -> bool:
        """Whether no later commit can have brought its rows again, or in another form."""
        table, records = self._table, self._outcome.records
        since = min(commit.at for commit in self._commits.values())

        def was_read_once(version: FileVersion, at: datetime) -> bool:
            if not version.overwritten_at:
                return ledger.last_read(db, table.source, table.name, version.entry.file) == at
            following = ledger.commit_since(db, table.source, table.name, at + timedelta(microseconds=1))
            return not following or following.at >= version.overwritten_at

        return (
            table.settings.on_file_deleted == "keep"
            and all(was_read_once(version, commit.at) for version, commit in self._commits.items())
            and not any(each.unloaded_at and each.unloaded_at > since for each in records.unloaded)
        )

    def is_current(self, db: Loading) -> bool:
        now, then = FileRecords.read(db, self._table), self._outcome.records
        return (now.taken, now.refused, now.unloaded) == (then.taken, then.refused, then.unloaded)

    def look(self) -> None:
        found = ((each, in_store(self._contents, each.version.entry)) for each in self._shortfalls)
        self._stored = {each: file for each, file in found if file and not each.version.overwritten_at}

    def fetch(self, stack: ExitStack) -> None:
        for version in self._outcome.gone:
            if not is_own(version.entry.checksum) and (file := in_store(self._contents, version.entry)):
                self._contents.marks(file)
                self._checksums[version] = self._contents.own_checksum(file)
        if self._stored:
            self._batch = read_again(
                self._contents, self._outcome, list(self._stored.values()), self._columns, self._masker
            )
            stack.callback(self._batch.close)

    @property
    def names(self) -> list[str]:
        return [name_of(version.entry) for version in self._outcome.gone]

    @property
    def effects(self) -> list[str]:
        outcome, relation = self._outcome, self._table.relation
        lines = [f"{relation} loses {_described(version.entry)}." for version in outcome.gone]
        if outcome.returning:
            back = [name_of(outcome.entries[path]) for path in sorted(outcome.returning)]
            lines.append(f"The rows of {listed(back)} come back.")
        if self._table.settings.mode == "merge" and self._commits:
            lines.append("The rows that it replaced come back.")
        if self._table.settings.period and self._commits:
            lines.append("The rows that it outdated come back.")
        if self._history:
            lines.append(f"{self._history} loses the versions that came of it.")
        if self._stored:
            lines.append(f"Read again from the store: {listed([file.path for file in self._stored.values()])}.")
        if unread := [entry.file for entry in self._passed_over() if not entry.gone_at]:
            lines.append(f"The load that follows takes the newest of what was passed over: {listed(unread)}.")
        elif self._commits and not outcome.standing:
            lines.append(f"No other file has brought rows, so {relation} will be empty.")
        for path in sorted({version.entry.file for version in outcome.gone}):
            others = [v.entry for v in outcome.records.versions(path) if v not in outcome.gone]
            lines += [f"Not unloaded, at the same path: {_described(entry)}." for entry in others[-3:]]
        return lines

    @property
    def losses(self) -> list[str]:
        is_merge = self._table.settings.mode == "merge"
        lines = [
            f"Up to {counted(each.rows, 'row')} of {name_of(each.version.entry)} cannot be restored"
            f"{', where the unloaded rows overruled them' if is_merge else ''}: they are not kept, and the store no "
            "longer has that version."
            for each in self._lost
            if each.version.entry.version
        ]
        if expired := [entry.file for entry in self._passed_over() if entry.gone_at]:
            lines.append(f"Cannot be restored: {listed(expired)}, which no load has read and the store no longer has.")
        lines += [
            f"The load of {version.entry.file} changed or deleted {counted(commit.rows_displaced, 'row')}, and kept "
            "none. If an earlier version of that path had brought them, the changed ones cannot be restored."
            for version, commit in self._unrecorded.items()
            if commit.rows_displaced
        ]
        return lines

    @property
    def _lost(self) -> list[Shortfall]:
        return [each for each in self._shortfalls if each not in self._stored]

    def _passed_over(self) -> list[FileEntry]:
        """The extracts that are newer than the one that comes back, the newest first."""
        table, outcome = self._table, self._outcome
        held = [table.age(outcome.entries[path]) for path in outcome.standing]
        unread = (entry for entry in outcome.entries.values() if entry.status == "superseded")
        return sorted((e for e in unread if not held or table.age(e) > max(held)), key=table.age, reverse=True)

    @contextmanager
    def prepare(self, db: Loading) -> Iterator[Callable[[], None]]:
        if not (self._since and self._columns):
            yield lambda: self._write_ledger(db, tick(db))
            return
        since, kept = self._since, OverruledRows.open(db, self._table.source, self._table.relation)
        with ExitStack() as stack:
            rows = stack.enter_context(prepare_rows(db, self._outcome, kept))
            unload_history = stack.enter_context(prepare_history(db, self._outcome, rows))
            refill = self._batch and stack.enter_context(prepare_refill(db, kept, self._batch))

            def apply() -> None:
                before = tick(db)
                if refill:
                    kept.add(refill[0] | {SYNCED: db.timestamp(before)}, refill[1], before)
                salvage(kept, self._outcome, self._lost, since, before)
                release_outdated(db, self._table, self._columns, {v.entry.file for v in self._outcome.gone})
                rows.apply(now := tick(db))
                if self._table.settings.period and OUTDATED in self._columns:
                    mark_outdated(db, self._table, self._columns, now)
                mark_changed(db, self._table.relation, now)
                unload_history(now)
                self._write_ledger(db, now)
                self._recount_overruled(db)

            yield apply

    def _write_ledger(self, db: Loading, now: datetime) -> None:
        source, name, outcome = self._table.source, self._table.name, self._outcome
        for version in outcome.gone:
            if version.overwritten_at:
                ledger.forget_earlier_version(db, source, name, version)
            else:
                ledger.forget_entry(db, source, name, version.entry)
        for version in outcome.reinstated:
            is_standing = version.entry.file in outcome.standing  # Any other must not count as the last load.
            ledger.reinstate(
                db, source, name, version, now if is_standing else version.entry.first_seen or version.entry.modified
            )
        ledger.add_unloaded(db, source, name, [self._record_of(version, now) for version in outcome.gone])
        ledger.retry_refusals(db, source, name)  # A limit may have measured them against the unloaded rows.

    def _record_of(self, version: FileVersion, now: datetime) -> UnloadedFile:
        entry, table, commit = version.entry, self._table, self._commits.get(version)
        rest = [*self._outcome.entries.values(), *self._outcome.records.refused.values()]
        rest = [e for e in rest if FileVersion(e) not in self._outcome.gone and seen_at(e) == seen_at(entry)]
        return UnloadedFile(
            *(entry.file, entry.version, entry.modified, entry.size, self._checksums.get(version) or entry.checksum),
            first_seen=entry.first_seen,
            loaded_at=commit.at if commit else None,
            unloaded_at=now,
            rows_loaded=entry.rows_loaded,
            rows_quarantined=entry.rows_quarantined,
            with_folder=table.settings.parts and table.delivery_of(entry) not in table.deliveries(rest),
        )

    def _recount_overruled(self, db: Loading) -> None:
        table = self._table
        losers = [entry for entry in self._outcome.entries.values() if entry.rows_overruled]
        if table.settings.mode == "merge" and losers:
            held = dict(db.rows(f"select {db.quote(FILE)}, count(*) from {db.name(table.relation)} group by 1"))
            counts = {e: max(e.rows_loaded - held.get(e.file, 0), 0) for e in losers}
            fewer = {entry.file: count for entry, count in counts.items() if count < entry.rows_overruled}
            ledger.set_overruled(db, table.source, table.name, fewer)


def _described(entry: FileEntry) -> str:
    if not entry.version:
        return f"what is left of the version before, {counted(entry.rows_loaded, 'row')}"
    rows = counted(entry.rows_loaded, "row") if entry.status in ("loaded", "removed") else entry.status
    bad = f", {counted(entry.rows_quarantined, 'bad row')}" if entry.rows_quarantined else ""
    return f"{name_of(entry)} (of {entry.content_modified:%Y-%m-%d %H:%M:%S} UTC; {rows}{bad})"
