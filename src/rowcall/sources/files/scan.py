"""Looks at the store and the ledger, and makes each table's plan."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from rowcall.config.file_pattern import is_marker
from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger import files as ledger
from rowcall.ledger.connect import open_landing
from rowcall.ledger.file_sources import Backlog, read_backlog, read_place, write_place
from rowcall.ledger.state import utc_now
from rowcall.ledger.unloaded import UnloadedFile, add_unloaded, read_unloaded
from rowcall.sources.files.content import Contents
from rowcall.sources.files.known import Known, NeedsListing
from rowcall.sources.files.place import misplaced_tables, moved_problem, place_of
from rowcall.sources.files.plan import Plan, Table, by_path, make_plan
from rowcall.sources.files.recognise import incomplete_folders, pass_over_unloaded, recognise
from rowcall.sources.files.settling import LONGEST_PAUSE, Markers, Settling, Wait, unfinished_below
from rowcall.sources.files.stores.interface import FileUnreadable, MissingFolder, Store, StoredFile, stat_all
from rowcall.sources.files.untaken import not_ignored
from rowcall.warehouse.interface import Loading

_UNLOADED_PART = Wait("one of its parts was unloaded, and has not been delivered again.")


@dataclass(frozen=True)
class Stored:
    """What the warehouse holds of a table."""

    columns: Mapping[str, ColumnType]
    entries: set[ledger.FileEntry]
    backlog: Backlog
    unloaded: Sequence[UnloadedFile]


@dataclass(frozen=True)
class TableScan:
    plan: Plan
    stored: Stored
    waits: Mapping[str, Wait]
    """By delivery."""
    has_markers: bool
    paths: Collection[str] | None
    """Those that were looked at, unless it was all."""

    @property
    def pauses(self) -> dict[str, float]:
        """The deliveries that are about to hold still, each with the seconds that a load waits for that."""
        return {name: w.seconds for name, w in self.waits.items() if w.seconds and w.seconds <= LONGEST_PAUSE}


@dataclass
class Scan:
    tables: list[TableScan] = field(default_factory=list)
    moves: Mapping[Relation, Relation] = field(default_factory=dict)
    """Raw tables that are not where `schema` puts them. Nothing is planned until they have moved."""
    updates: list[Callable[[Loading], None]] = field(default_factory=list)
    """What the ledger must learn before the plans are carried out, such as that a file was renamed."""
    notes: list[str] = field(default_factory=list)


class Scanner:
    """Scans one source, for the length of one load. `again` names the tables whose files are all due."""

    def __init__(self, project: Project, name: str, store: Store, again: Collection[str] = ()) -> None:
        self.name, self.source, self._again = name, project.source_of(name, FileSource), again
        self.tables, self.warehouse = Table.all_of(name, self.source), open_landing(project)
        self.contents, self._settling = Contents(store), Settling(self.source, store)
        self._place = place_of(project, self.source)
        self.changed: set[str] = set()
        """Paths that have changed since they were listed, and so are asked for again."""

    def close(self) -> None:
        self.contents.close()

    def scan(self, tables: Sequence[Table], paths: Collection[str] | None = None) -> Scan:
        """Changes nothing. With `paths`, the store is listed only if those alone do not tell what to do."""
        if paths is not None:
            # A listing tells whether an unreadable object is there, and how old. Its download then fails alone.
            with suppress(NeedsListing, FileUnreadable):
                return self._scan(tables, paths)
        return self._scan(tables, None)

    def _scan(self, tables: Sequence[Table], paths: Collection[str] | None) -> Scan:
        """The ledger is read before the store, so that what it names and the listing lacks has truly gone."""
        if any(_concerns_folders(table, path) for table in tables for path in paths or ()):
            raise NeedsListing
        with self.warehouse.read() as db:
            if moves := misplaced_tables(db, self.name, self.source):
                return Scan(moves=moves)
            is_placed = read_place(db, self.name) == self._place
            if not is_placed and (problem := moved_problem(db, self.name, self._place)):
                raise RowcallError(problem)
            wanted = {table.name: paths is None or _needs_all_entries(table) for table in tables}
            entries = ledger.read_entries_by_table(
                db, self.name, wanted | {ledger.NO_TABLE: paths is None}, paths or ()
            )
            columns = db.columns_of([table.relation for table in tables])
            stored = {
                table.name: Stored(
                    columns[table.relation],
                    entries[table.name],
                    read_backlog(db, self.name, table.name),
                    read_unloaded(db, self.name, table.name),
                )
                for table in tables
            }
        scan = Scan()
        listing = self._list(scan, paths, has_history=any(table.entries for table in stored.values()))
        if listing and not is_placed:
            scan.updates.append(lambda db: write_place(db, self.name, self._place))
        for table in tables:
            known = self._recognise(scan, table, stored[table.name], listing, paths)
            scan.tables.append(self._plan(known, stored[table.name], paths))
        self._note_unmatched(scan, entries[ledger.NO_TABLE], listing)
        return scan

    def _list(self, scan: Scan, paths: Collection[str] | None, *, has_history: bool) -> dict[str, StoredFile]:
        progress.say(f"Looking for files of {self.name}")
        store = self.contents.store
        try:
            files = store.list() if paths is None else filter(None, stat_all(store, paths))
            listing = {file.path: file for file in files if file.path and file.path not in self.changed}
        except MissingFolder as error:
            if has_history:  # An unmounted disk must not read as files that were removed.
                raise
            scan.notes.append(str(error))
            return {}
        return listing | {file.path: file for file in stat_all(store, self.changed) if file}

    def _plan(self, known: Known, stored: Stored, paths: Collection[str] | None) -> TableScan:
        table, entries, files = known.table, known.entries, known.files
        if paths is not None and _needs_all_entries(table):
            files = _last_seen(entries, without=paths) | files
        elif paths is not None:  # The entries of other paths were read only to be compared with.
            entries = {entry for entry in entries if entry.file in paths}
        again = table.name in self._again
        plan = make_plan(table, entries, files, again=again)
        if plan.removed:
            known.require_listing()
        markers = Markers(self.source, self.contents.store, table, known.listing, stored.backlog.has_markers)
        incomplete = dict.fromkeys(incomplete_folders(known) & plan.deliveries.keys(), _UNLOADED_PART)
        if waits := self._settling.waits(plan, files, markers) | incomplete:
            before, plan = plan, make_plan(table, entries, files, again=again, waiting=waits)
            if table.settings.mode == "replace" and plan.deliveries:  # Nobody waits for what is outdated already.
                newest = table.age(*list(plan.deliveries.values())[-1])
                ages = {name: table.age(*files) for name, files in before.deliveries.items()}
                waits = {name: wait for name, wait in waits.items() if ages.get(name, newest) >= newest}
        plan = replace(plan, taken=known.taken, refused=known.refused)
        return TableScan(plan, stored, waits, markers.are_left, paths)

    def _recognise(
        self, scan: Scan, table: Table, stored: Stored, listing: Mapping[str, StoredFile], paths: Collection[str] | None
    ) -> Known:
        """The entries and the listing, once they agree on which file is which."""
        entries, hinted = stored.entries, set(paths or ())
        if any(e.file in hinted and (e.gone_at or (e.file not in listing and e.status == "loaded")) for e in entries):
            raise NeedsListing  # It may have moved.
        taken = by_path(entries)[0]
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
        if sightings := pass_over_unloaded(known, self.contents, stored.unloaded):
            scan.updates.append(lambda db: add_unloaded(db, self.name, table.name, sightings))
        recognise(known, self.contents, overwritten)
        if not stored.columns:  # The table was dropped. Noted first, or a kill would leave it half loaded.
            for entry in [entry for entry in known.taken.values() if entry.status == "loaded"]:
                known.require_listing()
                known.update(entry, settings=None)
        if known.has_changed:
            scan.updates.append(known.save)
        scan.notes += known.notes
        return known

    def _note_unmatched(self, scan: Scan, known: set[ledger.FileEntry], listing: Mapping[str, StoredFile]) -> None:
        found = {
            ledger.FileEntry(path, file.version, file.modified, file.size, "unmatched")
            for path, file in listing.items()
            if not any(table.pattern.matches(path) or table.is_manifest(path) for table in self.tables)
            and not is_marker(path)
        }

        def record(db: Loading) -> None:
            with db.transaction():
                ledger.forget(db, self.name, ledger.NO_TABLE, {entry.file for entry in found ^ known})
                ledger.add_entries(db, self.name, ledger.NO_TABLE, list(found - known), utc_now())

        if found != known:
            scan.updates.append(record)
        if new := not_ignored(self.source, {entry.file for entry in found} - {entry.file for entry in known}):
            scan.notes.append(f"No table takes {listed(new)}.")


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
