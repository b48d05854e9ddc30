"""A file is known by its bytes. One that is touched, or delivered again unchanged, keeps the age that it first had.

The bytes of an unloaded file do not load again, under whatever name and time they come.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from rowcall.core.wording import listed
from rowcall.ledger.files import CLOCK_SKEW, FileEntry
from rowcall.ledger.state import utc_now
from rowcall.ledger.unloaded import UnloadedFile
from rowcall.sources.files.content import Contents, marks_of
from rowcall.sources.files.copies import find_copies
from rowcall.sources.files.known import Known
from rowcall.sources.files.plan import is_version, with_history
from rowcall.sources.files.stores.interface import FileChanged, FileUnreadable, StoredFile

_ONE_AZURE_REQUEST = 32 << 20


def recognise(known: Known, contents: Contents, overwritten: Collection[FileEntry]) -> None:
    """Finds out which file is which. One that has not changed costs no request.

    `overwritten` is what paths whose time has gone back held earlier.
    """
    _adopt(known, contents)
    _release_copies(known)
    find_copies(known, contents, _compare_in_place(known, contents, overwritten))
    if known.is_complete:
        _mark_gone(known)
    if known.table.goes_by_time:
        _put_back_in_time(known)


def _adopt(known: Known, contents: Contents) -> None:
    """An entry of release 0.1.0 gets the checksum that can be had without a download."""
    entries = [
        entry
        for entry in (*known.taken.values(), *known.refused.values())
        if not entry.first_modified and (file := known.files.get(entry.file)) and file.version == entry.version
    ]
    files = [known.files[entry.file] for entry in entries]
    if contents.store.is_local:
        files = contents.each(contents.with_checksum, files)
    for entry, file in zip(entries, files, strict=True):
        # That release could lose the end of such a blob, so it is due again.
        may_be_short = file.is_encoded and file.size > _ONE_AZURE_REQUEST
        settings = None if may_be_short else entry.settings
        known.update(entry, checksum=file.checksum, first_modified=entry.modified, settings=settings)


def _release_copies(known: Known) -> None:
    """Under `duplicate_files: load`, a copy is as new as its own time says."""
    if known.table.goes_by_time and known.table.settings.duplicate_files == "load":
        for entry in [entry for entry in known.entries if entry.copy_of]:
            known.require_listing()
            known.update(entry, copy_of=None, first_modified=entry.modified, settings=None)


def _compare_in_place(known: Known, contents: Contents, overwritten: Collection[FileEntry]) -> list[StoredFile]:
    """Compares each file with what its path has held. Gives those whose bytes may be another path's."""
    earlier = defaultdict(list)
    for entry in sorted(overwritten, key=lambda entry: entry.content_modified, reverse=True):
        if entry.file in known.files and entry.content_modified <= known.files[entry.file].modified:
            earlier[entry.file].append(entry)
    changed = [file for path, file in known.files.items() if not is_version(known.taken.get(path), file)]

    def compare(file: StoredFile) -> tuple[StoredFile, FileEntry | None]:
        entries = filter(None, (known.taken.get(file.path), known.refused.get(file.path), *earlier[file.path]))
        return find_same(contents, file, list(entries))

    seen = [file for file in changed if file.path in known.taken or file.path in known.refused]
    found = {file.path: (file, same) for file, same in contents.each(compare, seen)}
    unknown, repeated = [], []
    for listed_file in changed:
        file, same = found.get(listed_file.path, (listed_file, None))
        if same:
            file = with_history(file, same)
            # A time in the future is a mistake, which touching the file puts right.
            if same.is_misdated and same.modified != file.modified <= utc_now() + CLOCK_SKEW:
                file = replace(file, first_modified=min(same.trusted_modified, file.modified))
            # A refused file that comes again is tried again, so its entry stays that of the earlier version.
            if same.status not in ("refused", "overwritten"):
                known.update(same, version=file.version, modified=file.modified, first_modified=same.content_modified)
            if same.status in ("loaded", "superseded") and file.modified > same.modified:
                repeated.append(file.path)
        elif old := _doubted(known, file):
            file = replace(file, first_modified=old.content_modified, first_seen=old.first_seen)
            known.notes.append(
                f"{file.path} has a new time and its old size, and Rowcall 0.1.0 kept no checksum of it, so it keeps "
                "its age. If it has changed and should be the newest, add an empty line to it."
            )
        known.files[file.path] = file
        if not (file.problem or file.first_modified) or (same and same.status == "refused" and same.copy_of):
            unknown.append(file)
    if repeated and known.table.goes_by_time:
        known.notes.append(f"Delivered again unchanged, and so no newer than before: {listed(sorted(repeated))}.")
    return unknown


def find_same(
    contents: Contents, file: StoredFile, entries: Sequence[FileEntry]
) -> tuple[StoredFile, FileEntry | None]:
    if same := next((entry for entry in entries if entry.version == file.version), None):
        return file, same
    alike = [e for e in entries if e.size == file.size and (e.checksum or file.checksum == file.version)]
    if alike and not contents.told_apart([file], alike):
        try:
            with suppress(FileChanged):  # The download for its rows will find that too, and look again.
                marks = contents.marks(file, alike)
                return file, next((entry for entry in alike if marks & marks_of(entry)), None)
        except FileUnreadable as error:
            return replace(file, problem=str(error)), None
    return file, None


def _doubted(known: Known, file: StoredFile) -> FileEntry | None:
    """An old file of 0.1.0 that may only have been touched. Taken as new, it would roll its table back."""
    entry, table = known.taken.get(file.path), known.table
    has_etag = file.checksum == file.version
    if not entry or entry.first_modified or entry.size != file.size or has_etag or not table.goes_by_time:
        return None
    known.require_listing()
    newest = max(table.age(other) for other in known.taken.values() if other.status != "removed" or other is entry)
    return entry if newest[1] != table.delivery_of(entry) and entry.modified < file.modified else None


def _mark_gone(known: Known) -> None:
    now = utc_now()
    for entry in list(known.taken.values()):
        is_gone = entry.file not in known.listing and not entry.is_elsewhere
        if is_gone != bool(entry.gone_at):
            known.update(entry, gone_at=now if is_gone else None)


def _put_back_in_time(known: Known) -> None:
    """For a file that is older than its rows say: an overwrite was undone, or a time in the future put right."""
    for path in list(known.taken):
        entry, file = known.taken[path], known.files.get(path)
        if entry.status == "removed" or (file and file.problem):
            continue
        if file and (file.first_modified or not is_version(entry, file)):
            to = min(
                file.content_modified, entry.content_modified if is_version(entry, file) else entry.trusted_modified
            )
        else:
            to = entry.trusted_modified if entry.gone_at else entry.content_modified
        if to < entry.content_modified:
            known.require_listing()
            if file and not is_version(entry, file):
                known.overwritten.append(entry)
            _make_due_between(known, to, entry)
            known.update(known.taken[path], first_modified=to, settings=None if file else entry.settings)


def _make_due_between(known: Known, to: datetime, entry: FileEntry) -> None:
    """The files that it has overruled, and that are newer than it after all, are read again."""
    for other in list(known.taken.values()):
        if other.status == "loaded" and other is not entry and to <= other.content_modified <= entry.content_modified:
            if other.file in known.files:
                known.update(other, settings=None)
            elif known.table.settings.mode == "replace":  # It cannot be the table again.
                known.update(other, status="superseded")


def pass_over_unloaded(known: Known, contents: Contents, unloaded: Sequence[UnloadedFile]) -> list[UnloadedFile]:
    """Takes unloaded files out of the table's files. Gives their new names and times, so that none is hashed twice.

    They stay in the listing: an earlier version that has come back in the place of one must not count as gone.
    """
    if not unloaded:
        return []
    table, sizes = known.table, {each.size for each in unloaded}
    seen = {(each.file, each.version, each.modified): each for each in unloaded}
    found: dict[StoredFile, UnloadedFile] = {}
    renewed = set()
    for file in [file for path, file in known.files.items() if not is_version(known.taken.get(path), file)]:
        same = seen.get((file.path, file.version, file.modified))
        if not same and (file.size in sizes or table.settings.parts) and _has_its_paths_bytes(known, contents, file):
            continue
        if same := same or (_match(known, contents, file, unloaded) if file.size in sizes else None):
            found[file] = same
        else:
            renewed.add(table.delivery_of(file))
    # A corrected extract may well repeat those of its parts that were right.
    found = {f: same for f, same in found.items() if not (same.with_folder and table.delivery_of(f) in renewed)}
    for file in found:
        del known.files[file.path]
    news = [
        replace(same, file=file.path, version=file.version, modified=file.modified, unloaded_at=None)
        for file, same in found.items()
        if (file.path, file.version, file.modified) not in seen
    ]
    if news:
        known.notes.append(f"Passed over, since the same bytes were unloaded: {listed(sorted(n.file for n in news))}.")
    return news


def incomplete_folders(known: Known) -> set[str]:
    """Gives the extracts that would lose rows if they were read, since an unloaded part lies where theirs was."""
    held = (entry for entry in known.taken.values() if entry.status == "loaded" and known.table.settings.parts)
    hidden = (e for e in held if e.file in known.listing and e.file not in known.files and known.table.takes(e.file))
    return set(map(known.table.delivery_of, hidden))


def _has_its_paths_bytes(known: Known, contents: Contents, file: StoredFile) -> bool:
    entry = known.taken.get(file.path)
    return bool(entry and find_same(contents, file, [entry])[1])


def _match(known: Known, contents: Contents, file: StoredFile, unloaded: Sequence[UnloadedFile]) -> UnloadedFile | None:
    """Under other `{name}` columns the same bytes are other rows. An empty file is known only at its own path."""
    pattern = known.table.pattern

    def columns(path: str) -> object:
        return pattern.values(path) if pattern.columns and pattern.matches(path) else None

    alike = {
        # In a folder, a version is a time and a size, which another file can have too.
        replace(each.entry, version="") if contents.store.is_local and each.file != file.path else each.entry: each
        for each in unloaded
        if each.file == file.path or (each.size and columns(each.file) == columns(file.path))
    }
    known.files[file.path], same = find_same(contents, file, list(alike))
    return alike[same] if same else None
