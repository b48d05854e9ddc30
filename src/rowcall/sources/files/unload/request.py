"""Turns the names that a person gave into an unload of each table that has them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from difflib import get_close_matches
from pathlib import Path

from rowcall.config.files import FileSource, split_password
from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.wording import listed
from rowcall.ledger.connect import open_landing
from rowcall.sources.files.content import Contents
from rowcall.sources.files.place import require_in_place
from rowcall.sources.files.plan import Table
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.unload.choice import FileRecords, name_of
from rowcall.sources.files.unload.table_unload import FilesUnload
from rowcall.sources.unloading import Unload


@contextmanager
def plan_unload(project: Project, name: str, files: Sequence[str]) -> Iterator[Unload]:
    source = project.source_of(name, FileSource)
    if not source.is_on:
        raise SettingsError(f"{name} is switched off: its url is empty. Set it, since rows may have to be read again.")
    unload = Unload()
    with closing(Contents(open_store(project, source))) as contents:
        with open_landing(project).read() as db:
            require_in_place(db, project, name, f"The `schema` of {name}")
            all_records = [FileRecords.read(db, table) for table in Table.all_of(name, source)]
            paths = [_known_name(project, source, all_records, split_password(given)[0]) for given in files]
            for records in all_records:
                choices = [records.choose(path) for path in paths]
                named = [version for choice in choices for version in choice.versions]
                unload.notes += [
                    f"{name_of(each.entry)} was unloaded from {records.table.relation} before."
                    + "".join(f" The path has had {name_of(v.entry)} too." for v in records.versions(each.file)[-1:])
                    for choice in choices
                    for each in choice.done
                ]
                if gone := list(dict.fromkeys([*named, *records.copies_of(named)])):
                    unload.tables.append(FilesUnload(db, records, gone, contents))
        for table in unload.tables:
            table.look()
        yield unload


def _known_name(project: Project, source: FileSource, all_records: Sequence[FileRecords], given: str) -> str:
    """A file may also be named by its whole url, or as the shell finds it."""
    names = [given, given.removeprefix(f"{(source.url or '').rstrip('/')}/")]
    folder, path = (project.root / Path(source.url or "").expanduser()).resolve(), Path(given).resolve()
    if not source.is_remote and path.is_relative_to(folder):
        names.append(path.relative_to(folder).as_posix())
    for name in names:
        if any(choice.versions or choice.done for choice in (records.choose(name) for records in all_records)):
            return name
    versions = [name_of(v.entry) for records in all_records for v in records.versions(names[-1].rpartition("@")[0])]
    close = versions or get_close_matches(given, sorted({path for records in all_records for path in records.paths}))
    raise SettingsError(
        f"No load of this source has taken {given}, so nothing was unloaded. Name a file as `_file` does."
        + (f" Did you mean {listed(close)}?" if close else "")
    )
