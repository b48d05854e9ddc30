"""Finds the versions of files that a person has named."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from rowcall.core.digest import digest
from rowcall.ledger.files import FileEntry, read_entries
from rowcall.ledger.unloaded import FileVersion, UnloadedFile, read_earlier_versions, read_unloaded
from rowcall.sources.files.layouts import folder_of
from rowcall.sources.files.plan import Table, by_path
from rowcall.warehouse.interface import Loading


def name_of(entry: FileEntry) -> str:
    """Such as `orders.csv@3f2a9c01`. It stays the same while the bytes do."""
    return f"{entry.file}@{digest(entry.checksum or entry.version)[:8]}"


def seen_at(file: FileEntry | UnloadedFile) -> datetime:
    return file.first_seen or datetime.min


@dataclass
class Choice:
    versions: list[FileVersion] = field(default_factory=list)
    done: list[UnloadedFile] = field(default_factory=list)
    """Those that are unloaded already."""


@dataclass(frozen=True)
class FileRecords:
    """All that the ledger knows of one table's files."""

    table: Table
    taken: dict[str, FileEntry]
    refused: dict[str, FileEntry]
    unloaded: list[UnloadedFile]
    earlier: dict[str, list[FileVersion]]
    """By path, the oldest first."""

    @classmethod
    def read(cls, db: Loading, table: Table) -> Self:
        unloaded = [each for each in read_unloaded(db, table.source, table.name) if each.unloaded_at]
        earlier = defaultdict(list)
        for version in read_earlier_versions(db, table.source, table.name):
            earlier[version.entry.file].append(version)
        return cls(table, *by_path(read_entries(db, table.source, table.name)), unloaded, earlier)

    @property
    def paths(self) -> set[str]:
        return {*self.taken, *self.refused, *(each.file for each in self.unloaded)}

    def versions(self, path: str) -> list[FileVersion]:
        """The oldest first."""
        present = filter(None, (self.taken.get(path), self.refused.get(path)))
        return [*self.earlier.get(path, ()), *map(FileVersion, present)]

    def choose(self, name: str) -> Choice:
        """A path or a folder stands for the last that came there. So naming it twice never takes an earlier one."""
        if name in self.paths:
            return self._last_of([name])
        if self.table.goes_by_folder and (paths := sorted(p for p in self.paths if folder_of(p) == name.rstrip("/"))):
            return self._last_of(paths)
        path = name.rpartition("@")[0]
        versions = [version for version in self.versions(path) if name_of(version.entry) == name]
        return Choice(versions, [] if versions else [each for each in self.unloaded if name_of(each.entry) == name])

    def copies_of(self, versions: Sequence[FileVersion]) -> list[FileVersion]:
        """Loaded files with the same bytes, which would bring the same rows."""
        originals = {(version.entry.file, version.entry.checksum) for version in versions}
        return [FileVersion(e) for e in self.taken.values() if e.copy_of and (e.copy_of, e.checksum) in originals]

    def _last_of(self, paths: Sequence[str]) -> Choice:
        present = [versions[-1] for path in paths if (versions := self.versions(path))]
        done = [each for each in self.unloaded if each.file in paths]
        last = max([*(seen_at(version.entry) for version in present), *map(seen_at, done)])
        done = [each for each in done if seen_at(each) == last]
        taken = {each.file for each in done}
        return Choice([v for v in present if seen_at(v.entry) == last and v.entry.file not in taken], done)
