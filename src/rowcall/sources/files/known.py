"""A table's entries and its files, while a load brings the two into agreement."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rowcall.core.relation import Relation
from rowcall.ledger import files as ledger
from rowcall.ledger.files import FileEntry
from rowcall.ledger.state import utc_now
from rowcall.ledger.tables import mark_loaded
from rowcall.raw.history import stored_history
from rowcall.raw.move import prepare_relabel
from rowcall.raw.overruled import overruled_table
from rowcall.sources.files.commit import ConcurrentLoad
from rowcall.sources.files.plan import Table, by_path
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.warehouse.interface import Loading


class NeedsListing(Exception):
    """What an event's paths show can be judged only beside all the other files."""


class Known:
    """`listing` is no older than `entries`. Unless it `is_complete`, it holds just the paths of an event."""

    def __init__(
        self, table: Table, entries: Collection[FileEntry], listing: Mapping[str, StoredFile], *, is_complete: bool
    ) -> None:
        self.table, self.listing, self.is_complete = table, listing, is_complete
        self.taken, self.refused = by_path(entries)
        self.files = {path: file for path, file in listing.items() if table.takes(path)}
        self.overwritten: list[FileEntry] = []
        self.notes: list[str] = []
        self._stored = frozenset(entries)
        self._originals: dict[FileEntry, FileEntry] = {}
        self._withdrawn: list[str] = []

    @property
    def entries(self) -> set[FileEntry]:
        return {*self.taken.values(), *self.refused.values()}

    @property
    def has_changed(self) -> bool:
        return bool(self._originals)

    def require_listing(self) -> None:
        if not self.is_complete:
            raise NeedsListing

    def update(self, entry: FileEntry, **changes: Any) -> FileEntry:
        updated = self._changed(entry, changes)
        (self.refused if entry.status == "refused" else self.taken)[entry.file] = updated
        return updated

    def rename(self, moves: Mapping[str, StoredFile]) -> None:
        """Gives each path's entry to the file that now has its bytes. All move at once, so that names can rotate."""
        for entry, file in [(self.taken.pop(path), file) for path, file in moves.items()]:
            facts = {"version": file.version, "modified": file.modified, "first_modified": entry.content_modified}
            facts |= {"file": file.path, "gone_at": None, "checksum": entry.checksum or file.checksum}
            self.taken[file.path] = self._changed(entry, facts)
            self.files[file.path] = self.listing[file.path]
            if self.refused.pop(file.path, None):
                self._withdrawn.append(file.path)
        for entry in [entry for entry in self.taken.values() if entry.copy_of in moves]:
            self.update(entry, copy_of=moves[entry.copy_of or ""].path)

    def _changed(self, entry: FileEntry, changes: Mapping[str, Any]) -> FileEntry:
        updated = replace(entry, **changes)
        if updated != entry:
            self._originals[updated] = self._originals.pop(entry, entry)
        return updated

    def save(self, db: Loading) -> None:
        """Raises ConcurrentLoad if another run has changed these entries. Runs DDL."""
        source, name = self.table.source, self.table.name
        updates = {old: new for new, old in self._originals.items()}
        paths = {entry.file for entry in (*updates, *self._originals)}
        if ledger.read_entries(db, source, name, paths) != {entry for entry in self._stored if entry.file in paths}:
            raise ConcurrentLoad
        with ExitStack() as stack:
            apply = prepare_changes(db, stack, source, self.table.relation, updates)
            with db.transaction():
                ledger.forget(db, source, name, self._withdrawn, only_refusals=True)
                ledger.add_overwritten(db, source, name, self.overwritten)
                apply()
                # A delivery that repeats an earlier one is still a delivery, for `expect_every`.
                if any(new.status == "loaded" and new.modified > old.modified for old, new in updates.items()):
                    mark_loaded(db, self.table.relation, utc_now())


def prepare_changes(
    db: Loading, stack: ExitStack, source: str, table: Relation, updates: Mapping[FileEntry, FileEntry]
) -> Callable[[], None]:
    """Gives a way, for a transaction, to change entries and with them the provenance of their rows. Runs DDL."""
    relabelled = {
        old.file: (new.file, new.content_modified)
        for old, new in updates.items()
        if old.status != "refused" and (new.file != old.file or new.content_modified < old.content_modified)
    }
    update_entries = stack.enter_context(ledger.prepare_updates(db, source, table.name, updates))
    tables = filter(None, (table, overruled_table(source, table.name), stored_history(db, table)))
    relabellings = [stack.enter_context(prepare_relabel(db, each, relabelled)) for each in tables]

    def apply() -> None:
        update_entries()
        for relabel in relabellings:
            relabel()

    return apply
