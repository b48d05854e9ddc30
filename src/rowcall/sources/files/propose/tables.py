"""Looks at a store, and proposes its tables."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rowcall.config.file_pattern import FilePattern, is_marker
from rowcall.config.files import URL_FORMS, FileSource, FileTable
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.names import raw_schema
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.sources.files.formats.delta import delta_folders
from rowcall.sources.files.formats.file_names import format_of, may_hold_data
from rowcall.sources.files.plan import Table
from rowcall.sources.files.propose.given import Given
from rowcall.sources.files.propose.grouping import Group, folder_name
from rowcall.sources.files.propose.keys import own_keys
from rowcall.sources.files.propose.modes import is_end_marker
from rowcall.sources.files.propose.sample import is_unnamed
from rowcall.sources.files.propose.sampling import sample_delta, sample_groups
from rowcall.sources.files.propose.table import propose_table
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.stores.interface import StoredFile, list_files
from rowcall.sources.files.untaken import is_dealt_with, not_ignored
from rowcall.sources.proposal import Proposal, TableProposal

_HOW_TO_SET = "Give `rowcall add` a setting with `--set`, such as `--set encoding=cp1252` or `--set header_line=4`."


def propose_files(
    project: Project, name: str, url: str, credentials: str | None, settings: Mapping[str, Any]
) -> Proposal:
    """A url with a password goes to `.env`."""
    given, url = Given.of(settings), url if "://" in url else _from_root(project, url)
    source, variable = given.source_at(url, credentials), f"{name.upper()}_URL"
    if source.password and os.environ.get(variable, url) not in (url, ""):
        raise SettingsError(f"{variable} is set already, to another url. Choose another name, or unset it.")
    found = _look(project, name, source, given)
    if not found.tables:
        raise RowcallError(_why_no_table(source.url or "", found))
    own = {"url": f"${{{variable}}}" if source.password else url} | (
        {"credentials": credentials} if credentials else {}
    )
    notes = [*found.problems, *found.notes, *_left_out(name, found.left, found)]
    return Proposal(own | given.source, found.tables, notes, {variable: url} if source.password else {})


def propose_more(project: Project, name: str, source: FileSource, settings: Mapping[str, Any]) -> Proposal:
    """All files are grouped as for a new source, so that no new pattern reaches into a table that is there."""
    if not source.url:
        raise SettingsError(f"{name} is switched off: its url is empty.")
    if (given := Given.of(settings)).source:
        raise SettingsError(f"{name} is in rowcall.yml already. Set {listed(list(given.source))} there.")
    found, existing = _look(project, name, source, given), Table.all_of(name, source)
    taken = {path for path in found.files if any(table.pattern.matches(path) for table in existing)}
    tables, notes, names = [], [], {*source.tables, *(table.name for table in found.tables)}
    left = set(found.left) - taken
    for table in found.tables:
        paths = set(filter(FilePattern(table.settings["files"]).matches, found.files))
        part = table.settings.get("sheet") or table.settings.get("records")
        readers = [t for t in existing if t.settings.files == table.settings["files"] or any(map(t.takes, paths))]
        has_parts = part and all(t.settings.sheet or t.settings.records not in (None, ".") for t in readers)
        if table.settings.get("format") == "delta" and any(
            t.takes(FileTable(**table.settings).files) for t in existing
        ):
            continue
        if readers and (not has_parts or all(is_dealt_with(existing, path, str(part)) for path in paths & taken)):
            if unread := sorted(paths - taken):
                notes.append(f"No table takes {unread[0]}, which looks like files that one does. Widen its `files`.")
            continue
        notes += [note for note in found.notes if re.match(rf"{table.name}(?:[.:]| has | leaves )", note)]
        free = (
            f"{table.name}_{number}" for number in range(2, len(names) + 2) if f"{table.name}_{number}" not in names
        )
        own = next(free) if table.name in source.tables else table.name
        tables.append(replace(table, name=own, relation=Relation(source.raw_schema(name), own)))
    problems = [problem for problem in found.problems if problem.startswith(tuple(left))]
    return Proposal({}, tables, [*problems, *notes, *_left_out(name, sorted(left), found)])


@dataclass(frozen=True)
class _Found:
    files: Mapping[str, StoredFile]
    """Those that are neither markers nor ignored."""
    tables: list[TableProposal]
    left: list[str]
    """The paths that none of the tables takes."""
    problems: list[str]
    notes: list[str]


def _look(project: Project, name: str, source: FileSource, given: Given) -> _Found:
    store = open_store(project, source.model_copy(update={"tables": {"all": FileTable(files="**")}}))
    progress.say(f"Listing {source.url}")
    everything = list_files(store)
    tables_of_delta = tuple(delta_folders(everything))
    marked = {path.rpartition("/")[0] for path in everything if is_end_marker(path)}
    listing = {
        path: everything[path]
        for path in not_ignored(source, everything)
        if not (is_marker(path) or is_end_marker(path) or path.startswith(tables_of_delta))
    }
    manifests = {path for path in listing if _describes_others(path, listing)}
    chosen, has_format = FilePattern(given.table.get("files", "**")), "format" in given.table
    files = {
        path: file
        for path, file in listing.items()
        if (format_of(path) or is_unnamed(path) or has_format)
        and may_hold_data(path, 1)
        and chosen.matches(path)
        and path not in manifests
    }
    samples = sample_groups(store, files, given)
    samples |= dict(sample_delta(store, folder) for folder in sorted(tables_of_delta) if "files" not in given.table)
    readable = {group: sample for group, sample in samples.items() if sample.columns}
    names, tables, notes = _table_names(readable, name), [], list[str]()
    for group, sample in readable.items():
        foreign = {key for other in names.values() if other != names[group] for key in own_keys(other)}
        with sample.rows:
            tables.append(
                propose_table(Relation(raw_schema(name), names[group]), group, sample, foreign, marked, given, notes)
            )
    by_folder = any(table.settings.get("mode") == "partitions" or table.settings.get("parts") for table in tables)
    left = listing.keys() - {path for group in readable for path in group.paths} - (manifests if by_folder else set())
    return _Found(
        listing, tables, sorted(left), [problem for sample in samples.values() for problem in sample.problems], notes
    )


def _describes_others(path: str, listing: Mapping[str, StoredFile]) -> bool:
    """Whether it is a manifest such as `bill-Manifest.json`, beside files of another format."""
    is_manifest = re.search(r"[-_.]manifest\.json$", path, re.IGNORECASE)
    return bool(is_manifest) and any(format_of(other) not in (None, "json") for other in listing)


def _left_out(name: str, paths: Sequence[str], found: _Found) -> list[str]:
    notes = [f"No table takes {listed(paths)}."] if paths else []
    if any(may_hold_data(path, found.files[path].size) and (format_of(path) or "." in path) for path in paths):
        notes[0] += (
            f" That needs attention until one does, as by `rowcall add {name} --set SETTING=VALUE`, or the "
            "source's `ignore` names them."
        )
    return notes


def _why_no_table(url: str, found: _Found) -> str:
    if found.problems:
        return "\n".join([f"No file in {url} could be read.", *found.problems[:10], _HOW_TO_SET])
    if not (data := [path for path in found.left if may_hold_data(path, found.files[path].size)]):
        return f"{url} holds no CSV, TSV, JSON, Parquet or Excel file. Name the folder that holds them."
    return (
        f"Neither the name nor the content of {listed(data)} tells a format that Rowcall reads. For delimited text, "
        'give `format`, `delimiter` and `header`, such as `--set format=csv --set "delimiter= " --set header=false`.'
    )


def _from_root(project: Project, folder: str) -> str:
    """The command's path starts where it was typed; rowcall.yml's start at its own folder."""
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise SettingsError(f"URL is no folder, and not like {URL_FORMS} or postgresql://...")
    is_near = path.resolve().is_relative_to(project.root) or not path.is_absolute()
    return Path(os.path.relpath(path.resolve(), project.root)).as_posix() if is_near else str(path)


def _table_names(groups: Collection[Group], source: str) -> dict[Group, str]:
    repeated = Counter(group.name for group in groups)
    names: dict[Group, str] = {}
    for group in groups:
        parent = folder_name(group.folder) if repeated[group.name] > 1 else ""
        words = "_".join(dict.fromkeys(filter(None, [parent, group.name])))
        plain = re.sub(r"[^a-z0-9]+", "_", unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode())
        base = plain.strip("_") if plain.strip("_")[:1].isalpha() else f"{source}_{plain}".strip("_")
        name, number = base, 1
        while name in names.values():
            number += 1
            name = f"{base}_{number}"
        names[group] = name
    return names
