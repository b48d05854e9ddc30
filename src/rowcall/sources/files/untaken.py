"""Data that no table takes: files, and the sheets and lists of loaded files. It needs attention until it is ignored."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.wording import counted, listed
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.formats.file_names import may_hold_data
from rowcall.sources.files.place import place_of
from rowcall.sources.files.plan import Table


def not_ignored(source: FileSource, paths: Collection[str]) -> list[str]:
    """Gives the paths that the source's `ignore` does not name, in order."""
    patterns = list(map(FilePattern, source.ignore))
    return sorted(path for path in paths if not any(pattern.matches(path) for pattern in patterns))


def is_dealt_with(tables: Sequence[Table], path: str, part: str) -> bool:
    """Whether a table takes or ignores that sheet or list of the file."""
    own = [table.settings for table in tables if table.takes(path)]
    return any(
        part in (s.sheet, s.records, *s.ignore) or any(fnmatchcase(part, glob) for glob in s.ignore) for s in own
    )


def untaken_files(project: Project, name: str, entries: Collection[FileEntry]) -> tuple[list[str], list[Attention]]:
    """Gives those of a source's unmatched files that today's settings leave so, and a warning if any may hold data."""
    source = project.source_of(name, FileSource)
    top = place_of(project, source).url
    sources = [(n, s) for n, s in project.sources.items() if isinstance(s, FileSource) and (s.is_on or n == name)]
    tables = [(f"{place_of(project, s).url}/", table) for n, s in sources for table in Table.all_of(n, s)]

    def is_taken(url: str) -> bool:
        return any(url.startswith(place) and table.takes(url.removeprefix(place)) for place, table in tables)

    sizes = {entry.file: entry.size for entry in entries if not is_taken(f"{top}/{entry.file}")}
    paths = not_ignored(source, sizes)
    if not (source.is_on and (data := [path for path in paths if may_hold_data(path, sizes[path])])):
        return paths, []
    message = (
        f"No table of {name} takes {counted(len(data), 'file')}: {listed(data)}. Widen a table's `files`, run "
        f"`rowcall add {name}`, or name them in the source's `ignore`."
    )
    return paths, [Attention("warning", "source", name, message)]


def untaken_parts(tables: Sequence[Table], table: Table, entries: Collection[FileEntry]) -> Iterator[Attention]:
    """Warns of the sheets or lists that a table's files have beside its own. `tables` are all of its source."""
    loaded = [entry for entry in entries if entry.status == "loaded"]
    if table.settings.mode == "replace":
        loaded = max(table.deliveries(loaded).values(), key=lambda files: table.age(*files), default=[])
    parts = {
        part: entry.file
        for entry in sorted((entry for entry in loaded if entry.left_out), key=table.age)
        for part in (entry.left_out or "").split("\n")
        if not is_dealt_with(tables, entry.file, part)
    }
    if parts:
        what, setting = ("sheet", "sheet") if table.settings.sheet else ("list", "records")
        message = (
            f"No table takes {listed([f'the {what} {part} of {path}' for part, path in parts.items()])}. Add a "
            "table with "
            f"that `{setting}`, as `rowcall add {table.source}` does, or name it in `ignore` of the table {table.name}."
        )
        yield Attention("warning", "table", str(table.relation), message)
