"""Works out, from the ledger alone, which files a table holds once some have never come."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from rowcall.ledger.files import FileEntry
from rowcall.ledger.unloaded import FileVersion
from rowcall.sources.files.unload.choice import FileRecords, seen_at


class Outcome:
    def __init__(self, records: FileRecords, gone: Sequence[FileVersion], kept: Mapping[str, int]) -> None:
        """`kept` counts, by path, the rows that are still kept of a file that `replace` has passed over."""
        self.records, self.table, self.gone = records, records.table, gone
        self.entries = {path: entry for path, entry in records.taken.items() if FileVersion(entry) not in gone}
        """What the ledger will say of each path, but for refusals."""
        self.reinstated: list[FileVersion] = []
        """Those of `entries` that are not as they were."""
        for path in sorted(records.taken.keys() - self.entries.keys()):
            self._uncover(records.taken[path])
        if self.table.goes_by_folder and self.table.settings.on_file_deleted == "keep":
            self._revive()
        if self.table.settings.mode == "replace":
            self._prefer_newest(kept)
        self.standing = self._standing(self.entries.values())
        """The paths whose rows are live, unless a newer file overrules them."""
        uncovered = {version.entry.file for version in self.reinstated}
        self.returning = self.standing & uncovered | self.standing - self._standing(records.taken.values())

    def tag_of(self, path: str) -> datetime | None:
        """That of the kept rows of the version which the path will have."""
        return next((version.overwritten_at for version in self.reinstated if version.entry.file == path), None)

    def row_time(self, version: FileVersion) -> datetime:
        """`_modified` of its rows. A later version with an earlier time has put them back to that."""
        versions = [v for v in self.records.versions(version.entry.file) if v.entry.status != "refused"]
        later = versions[versions.index(version) :] if self.table.goes_by_time else [version]
        return min(each.entry.content_modified for each in later)

    def _enter(self, entry: FileEntry, overwritten_at: datetime | None = None) -> None:
        overwritten_at = overwritten_at or self.tag_of(entry.file)
        self.entries[entry.file] = entry
        others = [version for version in self.reinstated if version.entry.file != entry.file]
        self.reinstated = [*others, FileVersion(entry, overwritten_at)]

    def _uncover(self, unloaded: FileEntry) -> None:
        """The version before it takes its place, and has gone from the store only if it has."""
        if earlier := [version for version in self.records.earlier.get(unloaded.file, ()) if version not in self.gone]:
            entry = earlier[-1].entry
            status = "removed" if unloaded.status == "removed" else entry.status
            gone_at = unloaded.gone_at or (seen_at(unloaded) if status == "removed" else None)
            self._enter(replace(entry, status=status, gone_at=gone_at), earlier[-1].overwritten_at)

    def _revive(self) -> None:
        """A file that has gone loses its rows when its folder gets another. They return if none such is left."""
        folder = self.table.delivery_of
        unloaded = self.table.deliveries(version.entry for version in self.gone if version.entry.status != "refused")
        staying = self.table.deliveries(self.entries.values())
        for entry in [e for e in self.entries.values() if e.status == "removed" and folder(e) in unloaded]:
            last = max(map(seen_at, unloaded[folder(entry)]))
            if entry.gone_at and max(map(seen_at, staying[folder(entry)])) < entry.gone_at <= last:
                self._enter(replace(entry, status="loaded"))

    def _prefer_newest(self, kept: Mapping[str, int]) -> None:
        """A `resync` marks old extracts as passed over, and forgets their counts. Their rows may still be kept."""
        held = [
            e for e in self.entries.values() if e.status == "loaded" or (e.status == "superseded" and e.file in kept)
        ]
        for entry in self._newest(held):
            if entry.status == "superseded":
                rows = kept[entry.file]
                self._enter(replace(entry, status="loaded", settings=None, rows_read=rows, rows_loaded=rows))

    def _standing(self, entries: Collection[FileEntry]) -> set[str]:
        loaded = [entry for entry in entries if entry.status == "loaded"]
        return {entry.file for entry in (self._newest(loaded) if self.table.settings.mode == "replace" else loaded)}

    def _newest(self, entries: Collection[FileEntry]) -> list[FileEntry]:
        return max(self.table.deliveries(entries).values(), key=lambda files: self.table.age(*files), default=[])
