"""What to load: what the store holds, less what the ledger says is loaded."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from rowcall.config.file_pattern import FilePattern, is_marker
from rowcall.config.files import FileSource, FileTable
from rowcall.core.names import FILE, LINE, MODIFIED, ROW_ID, raw_schema
from rowcall.core.relation import Relation
from rowcall.ledger.files import FileEntry, Status
from rowcall.ledger.state import utc_now
from rowcall.sources.files.layouts import folder_of, overwritten_by_engine, undeclared_parts, written_together
from rowcall.sources.files.stores.interface import StoredFile

F = TypeVar("F", StoredFile, FileEntry)

_MANIFEST = re.compile(r"(?:.*/)?(?:[^/]*manifest|(?:_|[^/]*\.)?manifest\.(?:json|txt))", re.IGNORECASE)
_MAYBE_MANIFEST = re.compile(r".*manifest\.\w+", re.IGNORECASE)
_LIMITS = {"max_bad_rows", "max_deleted_rows", "max_changed_rows", "repeated_keys", "duplicate_files"}
_NOT_ABOUT_READING = {"files", "on_file_deleted", "expect_every", "history", "ignore"}


@dataclass(frozen=True)
class Table:
    """One table of a source of files."""

    source: str
    name: str
    settings: FileTable
    schema: str | None = None
    """The source's setting."""
    keeps_history: bool = False

    @classmethod
    def all_of(cls, name: str, source: FileSource) -> list["Table"]:
        return [
            cls(name, table, settings, source.schema_name, source.keeps_history(table))
            for table, settings in source.tables.items()
        ]

    @property
    def relation(self) -> Relation:
        return Relation(self.schema or raw_schema(self.source), self.name)

    @cached_property
    def pattern(self) -> FilePattern:
        return FilePattern(self.settings.files)

    @cached_property
    def reading_hash(self) -> str:
        """Of the settings that decide a loaded file's rows. When they change, every file is read again."""
        return self._hash(_NOT_ABOUT_READING | _LIMITS)

    @cached_property
    def refusal_hash(self) -> str:
        return self._hash({"expect_every", "history", "ignore"})

    def _hash(self, excluded: set[str]) -> str:
        given = self.settings.model_dump(exclude=excluded, exclude_defaults=True)
        given["columns"] = sorted(self.settings.columns.items())
        given["path_columns"] = self.settings.files if self.pattern.columns else None
        return hashlib.sha256(repr(sorted(given.items())).encode()).hexdigest()[:16]

    @property
    def goes_by_time(self) -> bool:
        """Whether a file's time decides which rows are live."""
        return self.has_order and self.settings.order_by == "modified"

    @property
    def has_order(self) -> bool:
        """Whether it matters which of two files is the newer."""
        return self.keeps_newest or bool(self.settings.period)

    @property
    def keeps_newest(self) -> bool:
        """Whether one file's rows can overrule another's."""
        return self.settings.mode in ("merge", "replace")

    @property
    def goes_by_folder(self) -> bool:
        """Whether the files of a folder are one delivery, which loads whole or not at all."""
        return self.settings.parts or self.settings.mode == "partitions"

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns by which a later file finds a stored row."""
        return (self.settings.key or (ROW_ID,)) if self.keeps_newest else (FILE, LINE)

    @property
    def age_columns(self) -> tuple[str, ...]:
        """The columns that tell which of two rows came in the newer file."""
        return (MODIFIED, FILE) if self.settings.mode == "merge" and self.goes_by_time else (FILE,)

    def takes(self, path: str) -> bool:
        return self.pattern.matches(path) and not is_marker(path) and not self.is_manifest(path)

    def is_manifest(self, path: str) -> bool:
        return self.goes_by_folder and bool(
            _MANIFEST.fullmatch(path) or (_MAYBE_MANIFEST.fullmatch(path) and not self.pattern.matches(path))
        )

    def is_end_marker(self, path: str) -> bool:
        """Whether a writer says by this file that a folder is whole."""
        return self.is_manifest(path) or (self.goes_by_folder and path.rpartition("/")[2].startswith("_SUCCESS"))

    def delivery_of(self, file: StoredFile | FileEntry) -> str:
        """Its path, or that of its folder."""
        return folder_of(path_of(file)) if self.goes_by_folder else path_of(file)

    def deliveries(self, files: Iterable[F]) -> dict[str, list[F]]:
        groups = defaultdict(list)
        for file in files:
            groups[self.delivery_of(file)].append(file)
        return dict(groups)

    def age(self, *files: StoredFile | FileEntry) -> tuple[datetime, str]:
        """Of the files of one delivery. Greater is newer."""
        by_time = self.settings.order_by == "modified"
        return max(file.content_modified for file in files) if by_time else datetime.min, self.delivery_of(files[0])


@dataclass(frozen=True)
class Plan:
    table: Table
    taken: Mapping[str, FileEntry]
    """The ledger's entries that are not refusals, as they were when the plan was made."""
    refused: Mapping[str, FileEntry]
    deliveries: Mapping[str, list[StoredFile]]
    """Those that are due, oldest first."""
    superseded: list[StoredFile]
    """`replace` files that are older than what the table holds."""
    removed: list[FileEntry]
    """Loaded files that have gone, and whose rows must follow."""
    replaced: Mapping[str, list[FileEntry]]
    """By delivery: files that have gone, and whose rows go when it loads."""
    withdrawn: list[str]
    """Refused files that have gone, or are back as they were loaded."""
    rereads: bool
    """Whether stored rows were read under other settings."""
    numbered_parts: Mapping[str, str]
    """Under plain `replace`: files whose names show them to be parts, each with another part."""
    written_together: Mapping[str, list[StoredFile]]
    """Under plain `replace`: files that are parts if their rows say so, each with its group."""
    refusal_hashes: Mapping[str, str]
    """For files whose refusal would rest on other files too, and so stands only while those do."""

    @cached_property
    def due(self) -> list[StoredFile]:
        return [file for files in self.deliveries.values() for file in files]

    @property
    def has_work(self) -> bool:
        return bool(self.deliveries or self.superseded or self.removed or self.withdrawn)

    def entries_of(self, file: StoredFile) -> list[FileEntry]:
        return [entries[file.path] for entries in (self.taken, self.refused) if file.path in entries]

    def was_loaded(self, file: StoredFile | FileEntry) -> bool:
        return _is_loaded(self.taken.get(path_of(file)), file)


def by_path(entries: Collection[FileEntry]) -> tuple[dict[str, FileEntry], dict[str, FileEntry]]:
    """Gives the entries that are no refusals, and those that are. A path can have one of each."""
    return {e.file: e for e in entries if e.status != "refused"}, {e.file: e for e in entries if e.status == "refused"}


def entry_of(file: StoredFile, status: Status, **facts: Any) -> FileEntry:
    version = (file.path, file.version, file.modified, file.size)
    facts |= {"first_modified": file.content_modified, "first_seen": file.first_seen, "copy_of": file.copy_of}
    return FileEntry(*version, status, checksum=file.checksum, **facts)


def path_of(file: StoredFile | FileEntry) -> str:
    return file.path if isinstance(file, StoredFile) else file.file


def is_version(entry: FileEntry | None, file: StoredFile | FileEntry) -> bool:
    return entry is not None and (entry.version, entry.modified) == (file.version, file.modified)


def _is_loaded(entry: FileEntry | None, file: StoredFile | FileEntry) -> bool:
    return entry is not None and entry.status == "loaded" and is_version(entry, file)


def with_history(file: StoredFile, entry: FileEntry) -> StoredFile:
    """The file, which has the entry's bytes, with what is known of them."""
    return replace(
        file,
        checksum=entry.checksum or file.checksum,
        first_modified=entry.content_modified,
        first_seen=entry.first_seen,
        copy_of=None if entry.status == "refused" else entry.copy_of,
    )


def make_plan(
    table: Table,
    entries: Collection[FileEntry],
    files: Mapping[str, StoredFile],
    *,
    again: bool = False,
    waiting: Collection[str] = (),
) -> Plan:
    """`files` and `entries` are as `recognise` leaves them. With `again`, every file is due but those `waiting`."""
    return _Planner(table, entries, files, waiting).plan(again)


class _Planner:
    def __init__(
        self, table: Table, entries: Collection[FileEntry], files: Mapping[str, StoredFile], waiting: Collection[str]
    ) -> None:
        self.table, self.files, self.waiting, self.now = table, files, waiting, utc_now()
        self.taken, self.refused = by_path(entries)
        self.loaded = [entry for entry in self.taken.values() if entry.status == "loaded"]
        self.gone = table.deliveries(e for e in self.taken.values() if e.gone_at and e.status != "removed")
        self.removed = self._removed()
        held = set(self.loaded).difference(self.removed) if table.settings.mode == "replace" else ()
        self.current = max(map(table.age, held), default=None)
        """The age of the `replace` delivery that the table holds."""

    def plan(self, again: bool) -> Plan:
        table = self.table
        # When a file takes its rows with it, the others may hold rows that it had overruled.
        again = again or (bool(self.removed) and table.keeps_newest)
        pending = self._pending(again)
        outdone = {name for name, files in pending.items() if self._is_superseded(name, files)}
        wanted = {name: files for name, files in pending.items() if name not in outdone and name not in self.waiting}
        new = self._possible_parts(wanted)
        parts = undeclared_parts(new, self.files.values())
        together = written_together(new) if table.goes_by_time else {}
        hashes = self._refusal_hashes(wanted, {path: group[0].path for path, group in together.items()} | parts)
        retries = again or bool(self.removed)  # A file may have been refused for repeating one that has gone.
        due = [item for item in wanted.items() if retries or not all(self._stands_refused(f, hashes) for f in item[1])]
        return Plan(
            table,
            self.taken,
            self.refused,
            deliveries=dict(sorted(due, key=lambda item: table.age(*item[1]))),
            superseded=[file for name in sorted(outdone) for file in pending[name]],
            removed=self.removed,
            replaced={name: gone for name, files in due if (gone := self._replaced(name, files))},
            withdrawn=sorted(self.refused.keys() - {file.path for files in pending.values() for file in files}),
            rereads=any(entry.settings != table.reading_hash for entry in self.loaded),
            numbered_parts=parts,
            written_together=together,
            refusal_hashes=hashes,
        )

    def _removed(self) -> list[FileEntry]:
        """They wait for a delivery that may bring their rows again, under another name."""
        settings = self.table.settings
        if settings.on_file_deleted == "keep" or (self.waiting and settings.mode != "partitions"):
            return []
        return [e for name, gone in self.gone.items() if name not in self.waiting for e in gone if e.status == "loaded"]

    def _pending(self, again: bool) -> dict[str, list[StoredFile]]:
        """By delivery, the files that the table does not reflect."""
        if not self.table.settings.parts:
            return self.table.deliveries(self._known(f) for f in self.files.values() if again or not self._is_taken(f))
        folders = self.table.deliveries(map(self._known, self.files.values()))
        return {name: files for name, files in folders.items() if self._is_open(name, files, again)}

    def _is_open(self, folder: str, parts: Sequence[StoredFile], again: bool) -> bool:
        """What is left of a folder whose parts expire is not the whole table, unless it was delivered so."""
        gone = self.gone.get(folder, [])
        entries = [self.taken.get(part.path) for part in parts]
        if gone and all(e and e.status != "removed" and is_version(e, p) for e, p in zip(entries, parts, strict=True)):
            last = max(entry.modified for entry in gone) + timedelta(milliseconds=1)
            is_delivered_again = all(p.modified > max(last, p.content_modified) for p in parts)
            return is_delivered_again or any(entry in self.removed for entry in gone)
        return again or not all(map(self._is_taken, parts))

    def _known(self, file: StoredFile) -> StoredFile:
        entry = next((e for e in (self.taken.get(file.path), self.refused.get(file.path)) if is_version(e, file)), None)
        file = with_history(file, entry) if entry and not file.first_modified else file
        return file if file.first_seen else replace(file, first_seen=self.now)

    def _is_taken(self, file: StoredFile) -> bool:
        entry = self.taken.get(file.path)
        if entry is None or not is_version(entry, file) or entry.status == "removed":
            return False
        if entry.status == "superseded":
            return self.current is not None and self.table.age(entry) < self.current
        return entry.settings == self.table.reading_hash

    def _is_superseded(self, name: str, files: Sequence[StoredFile]) -> bool:
        return self.current is not None and name != self.current[1] and self.table.age(*files) < self.current

    def _replaced(self, name: str, files: Sequence[StoredFile]) -> list[FileEntry]:
        gone = self.gone.get(name, []) if self.table.goes_by_folder else []
        known = [self.taken[file.path] for file in files if _is_loaded(self.taken.get(file.path), file)]
        # A partition that is only read again keeps the rows of its expired files, but not those that `append` doubled.
        if self.table.settings.mode == "partitions" and len(known) == len(files):
            is_new_mode = all(entry.settings not in (None, "", self.table.reading_hash) for entry in known)
            gone = overwritten_by_engine([*known, *gone]) if is_new_mode else []
        return [*gone, *(self.taken[file.moved_from] for file in files if file.moved_from)]

    def _possible_parts(self, wanted: Mapping[str, list[StoredFile]]) -> list[StoredFile]:
        """The new files of a `replace` table that does not say whether it has parts."""
        settings = self.table.settings
        if settings.mode != "replace" or "parts" in settings.model_fields_set:
            return []
        return [f for files in wanted.values() for f in files if not _is_loaded(self.taken.get(f.path), f)]

    def _refusal_hashes(self, wanted: Mapping[str, list[StoredFile]], siblings: Mapping[str, str]) -> dict[str, str]:
        hashes: dict[str, str] = {}
        for files in wanted.values():
            grounds = [siblings.get(files[0].path, ""), files[0].copy_of or ""]
            if self.table.goes_by_folder:
                grounds = sorted(f"{file.path} {file.version}" for file in files)
            if any(grounds):
                digest = hashlib.sha256(repr([self.table.refusal_hash, grounds]).encode()).hexdigest()[:16]
                hashes |= {file.path: digest for file in files}
        return hashes

    def _stands_refused(self, file: StoredFile, hashes: Mapping[str, str]) -> bool:
        entry, wanted = self.refused.get(file.path), hashes.get(file.path, self.table.refusal_hash)
        return entry is not None and is_version(entry, file) and entry.settings == wanted
