"""Looks at the store and the ledger, and makes each table's plan."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import cast

from rowcall.config.file_pattern import is_marker
from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError, WorkIsDue
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger import files as ledger
from rowcall.ledger.file_sources import Backlog, Place, read_backlog, read_place, write_place
from rowcall.ledger.state import utc_now
from rowcall.ledger.unloaded import UnloadedFile, add_unloaded, read_unloaded
from rowcall.sources.files.commit import ConcurrentLoad
from rowcall.sources.files.content import Contents
from rowcall.sources.files.formats.delta import DeltaView
from rowcall.sources.files.known import Known, NeedsListing
from rowcall.sources.files.place import misplaced_tables, moved_problem
from rowcall.sources.files.plan import Plan, Table, make_plan
from rowcall.sources.files.recognise import recognise
from rowcall.sources.files.settling import Markers, Settling, Wait, unfinished_below
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.stores.interface import FileUnreadable, MissingFolder, Store, StoredFile, stat_all
from rowcall.sources.files.unloaded import incomplete_folders, pass_over_unloaded
from rowcall.warehouse.interface import Session, Warehouse

_UNLOADED_PART = Wait("one of its parts was unloaded, and has not been delivered anew.")


class Misplaced(Exception):
    """Raw tables are not where `schema` puts them, and must move before anything is planned."""

    def __init__(self, moves: Mapping[Relation, Relation]) -> None:
        self.moves = moves


def open_files(project: Project, source: FileSource) -> Store:
    """The source's store as a load sees it, with each Delta table as one file."""
    return cast(Store, DeltaView(open_store(project, source), source))


@dataclass(frozen=True)
class Stored:
    """What the warehouse holds of a table."""

    columns: Mapping[str, ColumnType]
    entries: set[ledger.FileEntry]
    backlog: Backlog
    unloaded: Sequence[UnloadedFile]


@dataclass(frozen=True)
class Survey:
    """Of one table."""

    plan: Plan
    stored: Stored
    waits: Mapping[str, Wait]
    """By delivery."""
    has_markers: bool
    paths: Collection[str] | None
    """Those that were looked at, unless it was all."""


@dataclass
class Surveyor:
    name: str
    source: FileSource
    place: Place
    tables: Sequence[Table]
    warehouse: Warehouse
    contents: Contents
    again: Collection[str]
    """The tables whose files are all due."""
    notes: list[str]
    only_looks: bool = False
    """Then it writes nothing to the ledger."""
    only_if_idle: bool = False
    """Then it raises WorkIsDue where it would write."""

    def __post_init__(self) -> None:
        self._settling = Settling(self.source, self.contents.store)
        self.changed: set[str] = set()
        """Paths that have changed since they were listed, and so are asked for again."""

    def survey(self, tables: Sequence[Table], paths: Collection[str] | None) -> list[Survey]:
        """With `paths`, the store is listed only if those alone do not tell what to do."""
        while True:
            try:
                return self._survey(tables, paths)
            except ConcurrentLoad:
                continue
            except (NeedsListing, FileUnreadable):
                # A listing tells whether an object is there, and how old. Its download then fails alone.
                if paths is None:
                    raise
                paths = None

    def _survey(self, tables: Sequence[Table], paths: Collection[str] | None) -> list[Survey]:
        """The ledger is read before the store, so that what it names and the listing lacks has truly gone."""
        if any(_concerns_folders(table, path) for table in tables for path in paths or ()):
            raise NeedsListing
        with self.warehouse.read() as db:
            if moves := misplaced_tables(db, self.name, self.source):
                raise Misplaced(moves)
            is_placed = read_place(db, self.name) == self.place
            if not is_placed and (problem := moved_problem(db, self.name, self.place)):
                raise RowcallError(problem)
            stored = {
                table.name: Stored(
                    db.columns(table.relation),
                    ledger.read_entries(db, self.name, table.name, None if _needs_all_entries(table) else paths),
                    read_backlog(db, self.name, table.name),
                    read_unloaded(db, self.name, table.name),
                )
                for table in tables
            }
            unmatched = ledger.read_entries(db, self.name, ledger.NO_TABLE, paths)
        listing = self._list(paths, has_history=any(table.entries for table in stored.values()))
        if listing and not (is_placed or self.only_looks):
            with self._write() as db:
                write_place(db, self.name, self.place)
        surveys = [self._plan(table, stored[table.name], listing, paths) for table in tables]
        self._record_unmatched(unmatched, listing)
        return surveys

    def _write(self) -> AbstractContextManager[Session]:
        if self.only_if_idle:
            raise WorkIsDue
        return self.warehouse.write()

    def _list(self, paths: Collection[str] | None, *, has_history: bool) -> dict[str, StoredFile]:
        progress.say(f"Looking for files of {self.name}")
        store = self.contents.store
        try:
            files = store.list() if paths is None else filter(None, stat_all(store, paths))
            listing = {file.path: file for file in files if file.path and file.path not in self.changed}
        except MissingFolder as error:
            if has_history:  # An unmounted disk must not read as files that were removed.
                raise
            self.notes.append(str(error))
            return {}
        return listing | {file.path: file for file in stat_all(store, self.changed) if file}

    def _plan(
        self, table: Table, stored: Stored, listing: Mapping[str, StoredFile], paths: Collection[str] | None
    ) -> Survey:
        known = self._recognise(table, stored, listing, paths)
        entries, files = known.entries, known.files
        if paths is not None and _needs_all_entries(table):
            files = _last_seen(entries, without=paths) | files
        elif paths is not None:  # The entries of other paths were read only to be compared with.
            entries = {entry for entry in entries if entry.file in paths}
        again = table.name in self.again
        plan = make_plan(table, entries, files, again=again)
        if plan.removed:
            known.require_listing()
        markers = Markers(self.source, self.contents.store, table, listing, stored.backlog.has_markers)
        incomplete = dict.fromkeys(incomplete_folders(known) & plan.deliveries.keys(), _UNLOADED_PART)
        if waits := self._settling.waits(plan, files, markers) | incomplete:
            before, plan = plan, make_plan(table, entries, files, again=again, waiting=waits)
            if table.settings.mode == "replace" and plan.deliveries:  # Nobody waits for what is outdated already.
                newest = table.age(*list(plan.deliveries.values())[-1])
                ages = {name: table.age(*files) for name, files in before.deliveries.items()}
                waits = {name: wait for name, wait in waits.items() if ages.get(name, newest) >= newest}
        plan = replace(plan, taken=known.taken, refused=known.refused)
        return Survey(plan, stored, waits, markers.are_left, paths)

    def _recognise(
        self, table: Table, stored: Stored, listing: Mapping[str, StoredFile], paths: Collection[str] | None
    ) -> Known:
        """The entries and the listing, once they agree on which file is which."""
        entries, hinted = stored.entries, set(paths or ())
        if any(e.file in hinted and (e.gone_at or (e.file not in listing and e.status == "loaded")) for e in entries):
            raise NeedsListing  # It may have moved.
        taken = {entry.file: entry for entry in entries if entry.status != "refused"}
        went_back = [path for path, file in listing.items() if path in taken and file.modified < taken[path].modified]
        sizes = {file.size for path, file in listing.items() if paths is not None and table.takes(path)}
        overwritten = []
        if went_back or sizes:
            with self.warehouse.read() as db:
                overwritten = ledger.read_overwritten(db, self.name, table.name, went_back)
                if paths is not None and not _needs_all_entries(table):
                    alike = ledger.read_entries(db, self.name, table.name, (), sizes)
                    entries = entries | {entry for entry in alike if entry.file not in hinted}
                future = utc_now() + ledger.CLOCK_SKEW
                if (
                    paths is not None
                    and table.goes_by_time
                    and ledger.has_entry_after(db, self.name, table.name, future)
                ):
                    raise NeedsListing
        known = Known(table, entries, listing, is_complete=paths is None)
        if (sightings := pass_over_unloaded(known, self.contents, stored.unloaded)) and not self.only_looks:
            with self._write() as db:
                add_unloaded(db, self.name, table.name, sightings)
        recognise(known, self.contents, overwritten)
        if not stored.columns:  # The table was dropped. Noted first, or a kill would leave it half loaded.
            for entry in [entry for entry in known.taken.values() if entry.status == "loaded"]:
                known.require_listing()
                known.update(entry, settings=None)
        if known.has_changed and not self.only_looks:
            with self._write() as db:
                known.save(db)
        self.notes += known.notes
        return known

    def _record_unmatched(self, known: set[ledger.FileEntry], listing: Mapping[str, StoredFile]) -> None:
        found = {
            ledger.FileEntry(path, file.version, file.modified, file.size, "unmatched")
            for path, file in listing.items()
            if not any(table.pattern.matches(path) or table.is_manifest(path) for table in self.tables)
            and not is_marker(path)
        }
        if found != known and not self.only_looks:
            with self._write() as db, db.transaction():
                ledger.forget(db, self.name, ledger.NO_TABLE, {entry.file for entry in found ^ known})
                ledger.add_entries(db, self.name, ledger.NO_TABLE, list(found - known), utc_now())
        if new := sorted({entry.file for entry in found} - {entry.file for entry in known}):
            self.notes.append(f"No table takes {listed(new)}.")


def _concerns_folders(table: Table, path: str) -> bool:
    is_its = table.pattern.matches(path) or table.is_end_marker(path) or unfinished_below(path) is not None
    return table.goes_by_folder and is_its


def _needs_all_entries(table: Table) -> bool:
    """A `replace` file can be judged only against all the others."""
    return table.settings.mode == "replace" and not table.settings.parts


def _last_seen(entries: Collection[ledger.FileEntry], without: Collection[str]) -> dict[str, StoredFile]:
    """Under an event, a `replace` table's other files count as unchanged."""
    refusals_last = sorted(entries, key=lambda entry: entry.status == "refused")
    return {
        entry.file: StoredFile(entry.file, entry.version, entry.modified, entry.size, entry.checksum)
        for entry in refusals_last
        if entry.file not in without and entry.status != "removed" and not (entry.gone_at or entry.is_elsewhere)
    }
