"""Compares the raw tables of a source of files with the loaded files that are still there, by reading them again.

Rows whose file has gone, or has changed since it was loaded, are left out and counted. In the SQL, `t` is a stored row,
`s` a row that was read and `f` the file of either.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing

import pyarrow as pa

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.names import DELETED, FILE, LINE, MODIFIED, ROW_ID, data_columns
from rowcall.core.wording import counted, listed
from rowcall.ledger import files as ledger
from rowcall.ledger.connect import open_landing
from rowcall.ledger.files import FileEntry
from rowcall.ledger.unloaded import UnloadedFile, read_unloaded
from rowcall.raw.compare import Comparison, expected_rows, same_key, stored_rows, unfit_columns
from rowcall.raw.history.table import ByReading
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.sources.files.batch import Batch
from rowcall.sources.files.content import Contents
from rowcall.sources.files.fetch import Fetcher
from rowcall.sources.files.modes import column_types
from rowcall.sources.files.periods import delivery_sql, ranked_sql, same_period, stands_sql
from rowcall.sources.files.place import require_in_place
from rowcall.sources.files.plan import Table, is_version, make_plan, with_history
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.stores.interface import StoredFile, list_files
from rowcall.sources.verification import TableVerification, VerifyReport
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Landing, Loading
from rowcall.warehouse.merge import DELETED_IN_FILE, is_newer
from rowcall.warehouse.spool import Spool

_FILES = {"path": "text", "is_read": "boolean", "only_time": "timestamp"}
"""A stored row can be judged by its file's absence from what was read only if it has that file's `only_time`."""
_CHANGED = "changed since the last load"


def verify_files(project: Project, name: str, *, repair: bool = False) -> VerifyReport:
    source, warehouse = project.source_of(name, FileSource), open_landing(project)
    with warehouse.read() as db:
        require_in_place(db, project, name, "Its `schema`")
        has_loaded = any(owner == name for owner, _ in ledger.count_loaded(db))
    with closing(Contents(open_store(project, source))) as contents:
        progress.say(f"Looking for files of {name}")
        listing = list_files(contents.store, may_be_missing=not has_loaded)
        checks = [_TableCheck(table, listing) for table in Table.all_of(name, source)]
        return VerifyReport(name, tuple(check.run(warehouse, contents, repair) for check in checks))


class _TableCheck:
    def __init__(self, table: Table, listing: Mapping[str, StoredFile]) -> None:
        self._table, self._listing = table, listing
        self._found = TableVerification(table.relation)
        self._left_out: defaultdict[str, list[str]] = defaultdict(list)
        """Paths, by the reason."""

    def run(self, warehouse: Landing, contents: Contents, repair: bool) -> TableVerification:
        found, table = self._found, self._table
        with found.alone():
            with warehouse.read() as db:
                entries, stored = ledger.read_entries(db, table.source, table.name), db.columns(table.relation)
                held, masker = self._held(db, entries), Masker.of(db, table.relation, mask_of(table.settings))
                self._note_not_loaded(entries, held, read_unloaded(db, table.source, table.name))
            plan = make_plan(table, entries, {})
            with closing(Batch(plan)) as batch:
                read = self._read(held, Fetcher(contents, plan, stored, [], masker), batch)
                # Under the lock: on Snowflake, a load could otherwise commit between two queries.
                with warehouse.write() as db:
                    self._compare(db, batch, read, repair)
        for why, paths in self._left_out.items():
            found.not_compared.append(f"{counted(len(paths), 'file')} {why}: {listed(sorted(paths))}")
        return found

    def _held(self, db: Loading, entries: Collection[FileEntry]) -> dict[str, FileEntry]:
        """The files whose rows may be live, by path."""
        table = self._table
        loaded = [entry for entry in entries if entry.status == "loaded"]
        if table.settings.mode == "replace" and (last := ledger.last_loaded(db, table.source, table.name)):
            loaded = table.deliveries(loaded).get(table.delivery_of(max(last, key=table.age)), [])
        return {entry.file: entry for entry in loaded}

    def _note_not_loaded(
        self, entries: Collection[FileEntry], held: Collection[str], unloaded: Collection[UnloadedFile]
    ) -> None:
        """Files that a newer `replace` file has outdated, or that were unloaded, should have no rows."""
        known = {(file.file, file.version) for file in unloaded} | {(entry.file, entry.version) for entry in entries}
        refused = {entry.file for entry in entries if entry.status == "refused"}
        for path in filter(self._table.takes, self._listing.keys() - held):
            if path in refused or (path, self._listing[path].version) not in known:
                self._left_out["refused" if path in refused else "not loaded yet"].append(path)

    def _read(self, held: Mapping[str, FileEntry], fetcher: Fetcher, batch: Batch) -> set[FileEntry]:
        """Gives the files that it has read into the batch. A file that was only touched counts as the same."""
        files = []
        for path, entry in sorted(held.items()):
            if not (file := self._listing.get(path)):
                self._left_out["no longer there"].append(path)
            elif entry.settings != self._table.reading_hash:
                self._left_out["that the next load reads again"].append(path)
            elif not is_version(entry, file) and entry.size != file.size:
                self._left_out[_CHANGED].append(path)
            else:
                files.append(with_history(file, entry))
        with closing(fetcher.read_all(files)) as reads:
            for read in reads:
                entry = held[read.file.path]
                if not is_version(entry, read.file) and entry.checksum != read.file.checksum:
                    self._left_out[_CHANGED].append(entry.file)
                elif read.refusal:
                    self._left_out["that would now be refused"].append(entry.file)
                else:
                    batch.add(read)
                read.close()
        for path in fetcher.missed:
            self._left_out[_CHANGED if path in fetcher.changed else "that could not be read"].append(path)
        return {held[entry.file] for entry in batch.entries}

    def _compare(self, db: Loading, batch: Batch, read: set[FileEntry], repair: bool) -> None:
        table, found = self._table, self._found
        held = self._held(db, ledger.read_entries(db, table.source, table.name))
        for entry in held.values():
            if batch.plan.taken.get(entry.file) != entry:
                self._left_out["loaded meanwhile"].append(entry.file)
        read = read.intersection(held.values())
        # Equal rows without a key are numbered through all of a delivery.
        if (held and not read) or (table.identity == (ROW_ID,) and len(read) < len(held)):
            found.not_compared.append("all its rows")
            return
        change, found.rows_read = self._change(db, batch), batch.rows.row_count
        with (
            closing(self._files(db, held, read)) as paths,
            db.temp_table(paths, _FILES) as files,
            expected_rows(db, change) as rows,
        ):
            latest = self._latest(db, change, rows, files)
            beyond = self._beyond_files(db, change, latest, files)

            def others(rows: str, row: str) -> str:
                on = same_key(db, change.key, "b", row)
                return f"select * from {rows} as {row} where not exists (select 1 from {beyond} as b where {on})"

            is_live = f" and s.{db.quote(DELETED_IN_FILE)} is null" if DELETED_IN_FILE in change.columns else ""
            expected, stored = f"({others(latest, 's')}{is_live})", f"({others(stored_rows(db, change), 't')})"
            comparison = Comparison(db, change, expected, stored, unfit_columns(db, change))
            found.differences, found.rows = comparison.count(), db.value(f"select count(*) from {expected} as s")
            if count := db.value(f"select count(*) from {beyond} as b"):
                found.not_compared.append(f"{counted(count, 'row')} of files that are not there as they were loaded")
            if repair and found.differences:
                comparison.repair(found.differences, ByReading(None) if table.keeps_history else None)
                found.is_repaired = True

    def _change(self, db: Loading, batch: Batch) -> Change:
        """A stored column that the files lack must be NULL."""
        table, stored = self._table, db.columns(self._table.relation)
        batch.add_row_ids()
        absent = {name: stored[name] for name in data_columns(stored)}
        columns = absent | column_types(table, batch.columns, stored)
        return Change(table.source, table.relation, columns, batch.rows, table.identity)

    def _files(self, db: Loading, held: Mapping[str, FileEntry], read: Collection[FileEntry]) -> Spool:
        """Under `merge`, a path keeps rows of its earlier contents. Their time tells them, if those were older."""
        table, untold = self._table, set()
        if table.settings.mode == "merge":
            earlier = ledger.read_overwritten(db, table.source, table.name, held)
            # When a path's time goes back, so does that of its rows.
            untold = {old.file for old in earlier if old.modified >= held[old.file].content_modified}
        rows = [
            {
                "path": path,
                "is_read": entry in read,
                "only_time": None if path in untold else entry.content_modified,
            }
            for path, entry in held.items()
        ]
        return Spool(pa.Table.from_pylist(rows, pa.schema([(n, arrow_type(kind)) for n, kind in _FILES.items()])))

    def _latest(self, db: Loading, change: Change, rows: str, files: str) -> str:
        """SQL for the row that wins each key."""
        query = f"select * from {rows} as s where s.{db.quote(FILE)} in (select path from {files} where is_read)"
        if self._table.keeps_newest and self._table.settings.key:
            order = ", ".join(f"{db.quote(name)} desc" for name in (*self._table.age_columns, LINE))
            key = ", ".join(map(db.quote, change.key))
            query += f" qualify row_number() over (partition by {key} order by {order}) = 1"
        if self._table.settings.period and (stored := db.columns(change.table)):
            table, names = self._table, ", ".join(map(db.quote, (*self._table.settings.period, FILE, MODIFIED)))
            unread = (
                f"t.{db.quote(FILE)} not in (select path from {files} where is_read) and {stands_sql(db, 't', stored)}"
            )
            every = (
                f"(select {names} from ({query}) as q union all select {names} from {db.name(change.table)} as t "
                f"where {unread})"
            )
            is_newest = (
                f"{same_period(db, table, 's', 'n')} and n.__delivery = {delivery_sql(db, table, 's')} and "
                "n.__place = 1"
            )
            query = f"select s.* from ({query}) as s inner join {ranked_sql(db, table, every)} as n on {is_newest}"
        return f"({query})"

    def _beyond_files(self, db: Loading, change: Change, latest: str, files: str) -> str:
        """SQL for the keys of stored rows that come from what was not read, and that no row that was read overrules."""
        file, modified = db.quote(FILE), db.quote(MODIFIED)
        counts = f"not {db.quote(DELETED)}"
        if DELETED_IN_FILE in db.columns(change.table):
            counts += f" or {db.quote(DELETED_IN_FILE)} is not null"
        is_unread = "not f.is_read"
        if self._table.settings.mode == "merge":
            is_unread += f" or t.{modified} is distinct from f.only_time"
        is_overruled = f"s.{file} = t.{file} or {is_newer(db, self._table.age_columns)}"
        return (
            f"(select {', '.join(f't.{db.quote(name)}' for name in change.key)}"
            f" from {stored_rows(db, change, counts)} as t join {files} as f on f.path = t.{file}"
            f" left join {latest} as s on {same_key(db, change.key)}"
            f" where ({is_unread}) and not coalesce({is_overruled}, false))"
        )
