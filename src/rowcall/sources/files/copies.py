"""Finds the bytes of known files under new names.

A file that goes as its bytes appear elsewhere has moved, and takes its rows and its age along. Any other is a copy.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from rowcall.core.wording import counted, listed
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.content import Contents, is_md5, is_own, marks_of
from rowcall.sources.files.known import Known
from rowcall.sources.files.layouts import folder_of
from rowcall.sources.files.plan import is_version, path_of
from rowcall.sources.files.stores.interface import FileChanged, FileUnreadable, StoredFile

_TICK = timedelta(microseconds=1)


def find_copies(known: Known, contents: Contents, new: Sequence[StoredFile]) -> None:
    """`new` are the files whose bytes their own path has not held. Only one of a known file's size is looked at."""
    table = known.table
    if new and (table.goes_by_time or not table.has_order):  # Under `order_by: path`, a new name is a new age.
        _Finder(known, contents).run(new)


class _Finder:
    def __init__(self, known: Known, contents: Contents) -> None:
        self._known, self._contents, self._table = known, contents, known.table
        self._moves: dict[str, StoredFile] = {}
        """By the path that each file has left."""
        self._copies: dict[str, FileEntry | StoredFile] = {}
        """For each copy, the first file with its bytes."""

    def run(self, new: Sequence[StoredFile]) -> None:
        files = sorted(new, key=lambda file: (file.modified, file.written, len(file.path), file.path))
        if self._table.settings.parts:
            self._match_folders(files)
        else:
            self._match_files(files)
        if self._moves or self._copies:
            self._known.require_listing()
            self._note_copies(self._move())

    def _originals(self) -> Iterable[FileEntry]:
        known, mode = self._known, self._table.settings.mode
        if self._table.keeps_newest:
            taken = (entry for entry in known.taken.values() if entry.rows_read or entry.status != "loaded")
            return (*taken, *(entry for entry in known.refused.values() if not entry.copy_of))
        loaded = (entry for entry in known.taken.values() if entry.status == "loaded" and entry.rows_read)
        if mode == "partitions":  # A folder holds what its writer put there, be it the same bytes twice.
            return (entry for entry in loaded if entry.file not in known.listing)
        return loaded

    def _match_files(self, files: Sequence[StoredFile]) -> None:
        sizes = {file.size for file in files} - {0}
        alike: dict[object, tuple[list[StoredFile], list[FileEntry]]] = defaultdict(lambda: ([], []))
        originals = [entry for entry in self._originals() if entry.size in sizes]
        for file in self._without_renamed_partitions(files, originals):
            alike[file.size, self._path_values(file.path)][0].append(file)
        for entry in originals:
            alike[entry.size, self._path_values(entry.file)][1].append(entry)
        finds_copies = self._table.settings.duplicate_files == "refuse" and self._table.settings.mode != "partitions"
        for new, entries in alike.values():
            if not finds_copies:
                entries[:] = [e for e in entries if not self._known.is_complete or self._has_left(e)]
            if new and new[0].size and (entries or (len(new) > 1 and finds_copies)):
                self._match(new, entries, finds_copies)

    def _without_renamed_partitions(
        self, files: Sequence[StoredFile], entries: Collection[FileEntry]
    ) -> Sequence[StoredFile]:
        """Under other path columns the same bytes are other rows, unless a folder shows that the file was moved."""
        if not (self._table.pattern.columns and self._contents.store.is_local) or self._table.keeps_newest:
            return files
        by_time = {(entry.size, entry.modified): entry for entry in entries if entry.file not in self._known.listing}
        for file in files:
            entry = by_time.get((file.size, file.modified))
            if entry and self._path_values(entry.file) != self._path_values(file.path) and not entry.is_elsewhere:
                marks, of_entries = self._marks([file], [entry])
                if marks[file] & of_entries[entry]:
                    self._known.require_listing()
                    self._known.files[file.path] = replace(file, moved_from=entry.file)
        return [file for file in files if not self._known.files[file.path].moved_from]

    def _match(self, files: Sequence[StoredFile], entries: Sequence[FileEntry], finds_copies: bool) -> None:
        marks, of_entries = self._marks(files, entries)
        first: dict[str, FileEntry | StoredFile] = {}
        left: dict[str, list[FileEntry]] = defaultdict(list)
        for entry in sorted(entries, key=self._table.age, reverse=True):
            first |= dict.fromkeys(of_entries[entry], entry)
            for mark in of_entries[entry] if self._has_left(entry) else ():
                left[mark].append(entry)
        for file in files:
            source = next(filter(None, (self._take_source(left[mark], file) for mark in marks[file])), None)
            original = next((first[mark] for mark in marks[file] if mark in first), None)
            if original and path_of(original) == file.path:
                continue
            if source:
                self._moves[source.file] = file
            elif original and not self._known.is_complete:
                self._known.require_listing()
            elif original and finds_copies:
                self._copies[file.path] = original
            elif not original:
                first |= dict.fromkeys(marks[file], file)

    def _take_source(self, entries: list[FileEntry], file: StoredFile) -> FileEntry | None:
        for place in reversed(range(len(entries))):
            if entries[place].file not in self._moves and self._is_move(entries[place], file):
                return entries.pop(place)
        return None

    def _match_folders(self, files: Sequence[StoredFile]) -> None:
        """Parts count only together: a new extract may well repeat some of an earlier one's."""

        def in_order(parts: Sequence[StoredFile] | Sequence[FileEntry]) -> list[tuple[int, str]]:
            return sorted((part.size, path_of(part)) for part in parts)

        known = self._known
        held = self._table.deliveries(entry for entry in known.taken.values() if entry.status != "removed")
        by_sizes = defaultdict(list)
        for entries in sorted(held.values(), key=lambda entries: self._table.age(*entries)):
            by_sizes[tuple(size for size, _ in in_order(entries))].append(
                [known.taken[p] for _, p in in_order(entries)]
            )
        for folder, new in self._table.deliveries(files).items():
            parts = [known.files[path] for _, path in in_order(new)]
            for entries in [] if folder in held else by_sizes[tuple(part.size for part in parts)]:
                if self._match_folder(list(zip(parts, entries, strict=True))):
                    break

    def _match_folder(self, pairs: Sequence[tuple[StoredFile, FileEntry]]) -> bool:
        for file, entry in pairs:
            marks, of_entries = self._marks([file], [entry])
            if not marks[file] & of_entries[entry]:
                return False
        if all(self._has_left(e) and self._is_move(e, file) and e.file not in self._moves for file, e in pairs):
            self._moves |= {entry.file: file for file, entry in pairs}
        elif self._table.settings.duplicate_files == "refuse":
            self._copies |= {file.path: entry for file, entry in pairs}
        return True

    def _marks(
        self, files: Sequence[StoredFile], entries: Sequence[FileEntry]
    ) -> tuple[dict[StoredFile, set[str]], dict[FileEntry, set[str]]]:
        """Of files and entries of one size. Two have the same bytes if they share a mark."""
        contents, known = self._contents, self._known
        of_entries = {entry: marks_of(entry) | self._hints(entry) for entry in entries}
        marks = {file: self._hints(file) for file in files}
        by_path = {entry.file: entry for entry in entries}
        for file in files:  # A copy that stands refused has been compared before.
            refusal = known.refused.get(file.path)
            first = by_path.get(refusal.copy_of or "") if refusal and is_version(refusal, file) else None
            if refusal and first and first.first_seen and first.first_seen <= (refusal.first_seen or first.first_seen):
                marks[file] |= of_entries[first]
        everything = set().union(*of_entries.values())
        if contents.store.is_local:  # Two new files can have one time.
            marks = {file: found & everything for file, found in marks.items()}
        unknown = [file for file in files if not marks[file] & everything]
        if not contents.store.is_local and all(is_md5(entry.checksum) for entry in entries):
            contents.each(contents.stated, unknown)
        different = contents.told_apart(unknown, entries)
        hashed = [file for file in unknown if file not in different]
        for file, found in zip(hashed, contents.each(lambda file: self._hash(file, entries), hashed), strict=True):
            marks[file] |= found
        # The store's checksum of a file that was never downloaded may be of no use, as under KMS or for a multipart.
        is_stated = all(is_md5(contents.stated(file)) for file in hashed[:1] if not contents.store.is_local)
        for entry in entries if hashed else ():
            if not is_own(entry.checksum) and not (is_stated and is_md5(entry.checksum)):
                of_entries[entry] |= self._hash_in_place(entry)
        return marks, of_entries

    def _hints(self, file: StoredFile | FileEntry) -> set[str]:
        """The marks that cost nothing: an ETag, and the exact time of a file that 0.1.0 loaded from a folder."""
        if self._contents.store.is_local:
            is_unhashed = isinstance(file, StoredFile) or not (file.checksum or file.file in self._known.listing)
            return {f"at {file.modified}"} if is_unhashed else set()
        return {file.version} if file.checksum == file.version else set()

    def _hash(self, file: StoredFile, entries: Iterable[FileEntry]) -> set[str]:
        try:
            with suppress(FileChanged):
                return self._contents.marks(file, entries)
        except FileUnreadable as error:
            self._known.files[file.path] = replace(file, problem=str(error))
        return set()

    def _hash_in_place(self, entry: FileEntry) -> set[str]:
        self._known.require_listing()
        file = self._known.listing.get(entry.file)
        if file and is_version(entry, file) and self._known.taken.get(entry.file) == entry:
            with suppress(FileChanged, FileUnreadable):
                marks = self._contents.marks(file)
                self._known.update(entry, checksum=self._contents.own_checksum(file))
                return marks
        return set()

    def _path_values(self, path: str) -> tuple[str | None, ...]:
        pattern = self._table.pattern
        if pattern.columns and path.startswith("../"):
            parts = path.split("/")
            endings = ("/".join(parts[start:]) for start in reversed(range(len(parts))))
            path = next(filter(pattern.matches, endings), path)
        return tuple(pattern.values(path).values()) if pattern.columns else ()

    def _has_left(self, entry: FileEntry) -> bool:
        """Whether its path is empty now, or holds other bytes."""
        file = self._known.files.get(entry.file) or self._known.listing.get(entry.file)
        is_held = entry.status in ("loaded", "superseded")
        return is_held and not (file and (file.problem or is_version(entry, file)))

    def _is_move(self, entry: FileEntry, file: StoredFile) -> bool:
        """Bytes that come back after a listing has lacked them are a new delivery, unless their time is old."""
        is_local, settings = self._contents.store.is_local, self._table.settings
        if settings.mode == "partitions" and folder_of(entry.file) == folder_of(file.path):
            return False
        if entry.is_elsewhere or (is_local and entry.modified == file.modified):
            return True
        return not entry.gone_at and not (is_local and settings.duplicate_files == "load")

    def _move(self) -> dict[str, str]:
        """Gives the new path of each file that has moved."""
        known, moves = self._known, dict(self._moves)
        # Rows cannot take a name that other rows keep. Such a file is read again, in the place of those.
        while blocked := [path for path, file in moves.items() if file.path in known.taken and file.path not in moves]:
            for path in blocked:
                file = moves.pop(path)
                if path not in known.listing and not self._table.keeps_newest:
                    known.files[file.path] = replace(file, moved_from=path)
        if moves:
            known.rename({path: self._with_checksum(file) for path, file in moves.items()})
            self._keep_order({file.path: path for path, file in moves.items()})
            shown = [f"{path} to {file.path}" for path, file in sorted(moves.items())]
            known.notes.append(f"{counted(len(moves), 'file')} of {self._table.relation} moved: {listed(shown)}.")
        return {path: file.path for path, file in self._moves.items()}

    def _with_checksum(self, file: StoredFile) -> StoredFile:
        contents = self._contents
        return contents.with_checksum(file) if contents.store.is_local else file

    def _keep_order(self, old_paths: Mapping[str, str]) -> None:
        """Paths order the files of one second. Their times take that over, so that new paths do not change it."""
        if not self._table.goes_by_time:
            return
        times = {self._known.taken[path].content_modified for path in old_paths}
        tied = defaultdict(list)
        for entry in self._known.taken.values():
            if entry.content_modified in times:
                tied[entry.content_modified].append(entry)
        for time, entries in tied.items():
            entries.sort(key=lambda entry: old_paths.get(entry.file, entry.file), reverse=True)
            if entries != sorted(entries, key=lambda entry: entry.file, reverse=True):
                for place, entry in enumerate(entries):
                    self._known.update(entry, first_modified=time - place * _TICK)

    def _note_copies(self, new_paths: Mapping[str, str]) -> None:
        """A copy is just older than the first file, so that it overrules nothing of that one's."""
        known = self._known
        for path, original in self._copies.items():
            if self._table.has_order and path in known.taken:
                continue  # Whatever overwrites a file is a new delivery, or a file of changes would not add up.
            first = new_paths.get(path_of(original), path_of(original))
            file = replace(known.files[path], copy_of=first, first_modified=known.files[path].content_modified)
            if self._table.has_order:
                age = original.trusted_modified if isinstance(original, FileEntry) else original.content_modified
                file = replace(file, first_modified=age - _TICK)
            known.files[path] = file
