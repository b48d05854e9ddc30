"""Looks at a bucket, a container or a folder, and proposes its tables."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rowcall.config.file_pattern import FilePattern, is_marker
from rowcall.config.files import BUCKET_KINDS, DELTA_LOG, FileSource, FileTable
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.names import FILE, LINE, raw_schema
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.sources.files.formats.delta import DeltaView, delta_folders
from rowcall.sources.files.formats.file_names import format_of, is_document
from rowcall.sources.files.propose.grouping import Group, alone, folder_name, group_paths, literal, regroup
from rowcall.sources.files.propose.keys import own_keys, propose_key, propose_repeated_key
from rowcall.sources.files.propose.modes import is_end_marker, propose_mode
from rowcall.sources.files.propose.sample import Sample, is_unnamed, propose_format, read_sample
from rowcall.sources.files.propose.types import propose_type
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.stores.interface import Store, StoredFile, list_files
from rowcall.sources.proposal import Proposal, TableProposal
from rowcall.warehouse.local import LocalSession, local_session
from rowcall.warehouse.merge import DELETED_IN_FILE

_NOT_DECLARABLE = ("binary", "time")


def propose_files(project: Project, name: str, url: str, credentials: str | None) -> Proposal:
    url = url if "://" in url else _from_root(project, url)
    try:
        source = FileSource(url=url, credentials=credentials, tables={"all": FileTable(files="**")})
    except ValidationError as error:
        raise SettingsError(f"URL: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    store = open_store(project, source)
    progress.say(f"Listing {url}")
    everything = list_files(store)
    tables_of_delta = tuple(delta_folders(everything))
    marked = {path.rpartition("/")[0] for path in everything if is_end_marker(path)}
    listing = {
        path: file
        for path, file in everything.items()
        if not (is_marker(path) or is_end_marker(path) or path.startswith(tables_of_delta))
    }
    files = {path: f for path, f in listing.items() if (format_of(path) or is_unnamed(path)) and not is_document(path)}
    samples = _sample_groups(store, files) | dict(_sample_delta(store, folder) for folder in sorted(tables_of_delta))
    if not any(sample.columns or sample.problems for sample in samples.values()):
        raise RowcallError(f"{url} holds no CSV, TSV, JSON, Parquet or Excel file. Name the folder that holds them.")
    notes = [problem for sample in samples.values() for problem in sample.problems]
    readable = {group: sample for group, sample in samples.items() if sample.columns}
    if not readable:
        raise RowcallError("\n".join([f"No file in {url} could be read.", *notes[:10]]))
    names = _table_names(readable, name)
    tables = []
    for group, sample in readable.items():
        foreign = {key for other in names.values() if other != names[group] for key in own_keys(other)}
        with sample.rows:
            tables.append(_propose(Relation(raw_schema(name), names[group]), group, sample, foreign, marked, notes))
    if left := sorted(listing.keys() - {path for group in readable for path in group.paths}):
        notes.append(f"No table takes {listed(left)}.")
    return Proposal({"url": url} | ({"credentials": credentials} if credentials else {}), tables, notes)


def _from_root(project: Project, folder: str) -> str:
    """The command's path starts where it was typed; rowcall.yml's start at its own folder."""
    path = Path(folder).expanduser()
    if not path.is_dir():
        schemes = ", ".join(f"{scheme}://" for scheme in BUCKET_KINDS)
        raise SettingsError(f"URL is no folder, and does not start with {schemes} or postgresql://.")
    is_near = path.resolve().is_relative_to(project.root) or not path.is_absolute()
    return Path(os.path.relpath(path.resolve(), project.root)).as_posix() if is_near else str(path)


def _sample_groups(store: Store, files: Mapping[str, StoredFile]) -> dict[Group, Sample]:
    """Names suggest the groups. The columns of their files then split or join them."""

    def sample_of(group: Group) -> Sample:
        own, settings = [files[path] for path in group.paths], {"files": group.files}
        unnamed = [file for file in own if is_unnamed(file.path)]
        if (guessed := propose_format(store, unnamed) if unnamed else {}) is None:
            return Sample(settings)
        sample = read_sample(store, settings | guessed, own)
        sample.reasons |= dict.fromkeys(guessed, "the names of its files do not tell, but their content does")
        return sample

    by_folder: dict[str, dict[Group, Sample]] = defaultdict(dict)
    for group in group_paths(files):
        sample = sample_of(group)
        is_one_table = len(sample.shared_columns) * 2 > min(map(len, sample.headers), default=-1)
        if is_one_table or "format" in sample.settings or len(group.paths) > 20:
            by_folder[group.folder][group] = sample
        else:
            by_folder[group.folder] |= {single: sample_of(single) for single in map(alone, group.paths)}
    for folder, samples in by_folder.items():
        headers = {frozenset(sample.columns) for sample in samples.values()}
        # Two small lookup tables can both have just `id` and `name`.
        is_telling = min(map(len, headers)) > 2 or all(len(group.name) < 3 for group in samples) or "=" in folder
        if len(samples) > 1 and len(headers) == 1 and all(headers) and folder and is_telling:
            paths = sorted(path for group in samples for path in group.paths)
            by_folder[folder] = {group: sample_of(group) for group in regroup(folder, "", paths, files)}
    return {group: sample for samples in by_folder.values() for group, sample in samples.items()}


def _sample_delta(store: Store, folder: str) -> tuple[Group, Sample]:
    settings = {"files": f"{literal(folder)}**", "format": "delta"}
    view = DeltaView(store, FileSource(url=".", tables={"t": FileTable.model_validate(settings)}))
    [table] = [file for file in view.list() if file.path == folder + DELTA_LOG]
    sample = read_sample(view, settings, [table])
    sample.reasons["format"] = "only the log of a Delta table says which of its files count"
    return Group(folder_name(folder), folder, settings["files"], (table.path,)), sample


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


def _propose(
    relation: Relation,
    group: Group,
    sample: Sample,
    foreign: Collection[str],
    marked: Collection[str],
    notes: list[str],
) -> TableProposal:
    table, rows = relation.name, sample.rows.row_count
    progress.say(f"Finding the types of {table}")
    columns = [name for name in sample.columns if name != DELETED_IN_FILE]
    is_delta = sample.settings.get("format") == "delta"
    with local_session() as db, db.temp_table(sample.rows, sample.columns | {FILE: "text", LINE: "integer"}) as batch:
        declared, spelling = _declare(db, batch, table, sample, notes)
        key, overruled = propose_key(db, batch, table, list(declared), foreign, rows)
        same_row = key or [name for name in declared if name not in FilePattern(group.files).columns]
        mode = None if is_delta else propose_mode(db, batch, group, same_row, marked)
        repeated = None if key or mode or not rows else propose_repeated_key(db, batch, table, list(declared))
    settings = {"files": group.files} | (mode.settings if mode else {})
    if mode:
        notes.append(f"{table} has {_shown(mode.settings)}: {mode.reason}.")
        key = key if mode.settings.get("parts") else ()
    elif repeated and repeated[1] and group.is_series:
        key, settings["repeated_keys"] = repeated[:1], "last"
        notes.append(
            f"{table} has `repeated_keys: last`: rows share their {key[0]}, and the later one always has a later "
            f"{repeated[1]}. Take it and `key` out to keep all."
        )
    elif repeated:
        notes.append(
            f"{table} has no key: {repeated[0]} repeats within a file, so every row is kept. If a later row replaces "
            f"an earlier one, set `key: {repeated[0]}` and `repeated_keys: last`."
        )
    elif overruled and not group.is_series:  # North and south can each have their own number 1.
        key = ()
    elif overruled:
        notes.append(
            f"{table}: another file has a newer version of {counted(overruled, 'row')}, by the key. "
            "The newest counts; take `key` out to keep all."
        )
    settings |= {"key": list(key)} if key else {}
    settings |= {"order_by": "path"} if group.is_dated and not is_delta and settings.get("mode") != "partitions" else {}
    settings |= sample.settings
    notes += [f"{table} has {_shown({name: settings[name]})}: {why}." for name, why in sample.reasons.items()]
    if sample.numbered:
        settings["rename"] = sample.numbered
        notes.append(
            f"{table} has `rename`: {listed(list(sample.numbered))} would share a name. Choose better ones there."
        )
    read = len(sample.headers)
    origin = counted(len(group.paths), "file") + (f" ({read:,} read)" if read < len(group.paths) else "")
    return TableProposal(
        table,
        relation,
        settings | spelling | {"columns": declared},
        {name: declared.get(name) or sample.columns[name] for name in columns},
        key,
        (FILE, LINE),
        f"{'a Delta table' if is_delta else origin}, {counted(rows, 'row')}",
        has_any_name=True,
    )


def _shown(settings: Mapping[str, Any]) -> str:
    return " and ".join(f"`{name}: {str(v).lower() if isinstance(v, bool) else v}`" for name, v in settings.items())


def _declare(
    db: LocalSession, batch: str, table: str, sample: Sample, notes: list[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The columns to declare with their types, and the settings that their spelling calls for."""
    declared: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for name, kind in sample.columns.items():
        # Outside JSON, a file that lacks a declared column is refused.
        if not (sample.is_json or name in sample.shared_columns) or kind in _NOT_DECLARABLE or name == DELETED_IN_FILE:
            continue
        if kind == "text" and sample.formats.isdisjoint(("parquet", "delta")):
            typed = propose_type(db, batch, name)
            if typed.doubt:
                notes.append(f"{table}.{name} stays text: {typed.doubt}.")
            if all(spelling.get(setting, value) == value for setting, value in typed.settings.items()):
                kind, spelling = typed.type, spelling | typed.settings
        declared[name] = kind
    return declared, spelling


def propose_more(project: Project, name: str, source: FileSource) -> Proposal:
    """All files are grouped as for a new source, so that no new pattern reaches into a table that is there."""
    if not source.url:
        raise SettingsError(f"{name} is switched off: its url is empty.")
    url = source.url if source.is_bucket else str(project.root / Path(source.url).expanduser())
    whole = propose_files(project, name, url, source.credentials)
    globs = [table.files for table in source.tables.values()]
    patterns = list(map(FilePattern, globs))
    paths = [file.path for file in open_store(project, source).list()]
    taken = [path for path in paths if any(pattern.matches(path) for pattern in patterns)]
    tables, notes, names = [], [], {*source.tables, *(table.name for table in whole.tables)}
    for table in whole.tables:
        pattern = FilePattern(table.settings["files"])
        if table.settings["files"] in globs or any(map(pattern.matches, taken)):
            if left := sorted(set(filter(pattern.matches, paths)) - set(taken)):
                notes.append(f"No table takes {left[0]}, which looks like files that one does. Widen its `files`.")
            continue
        notes += [note for note in whole.notes if note.startswith((f"{table.name}.", f"{table.name}:"))]
        free = (
            f"{table.name}_{number}" for number in range(2, len(names) + 2) if f"{table.name}_{number}" not in names
        )
        own = next(free) if table.name in source.tables else table.name
        tables.append(replace(table, name=own, relation=Relation(source.raw_schema(name), own)))
    return Proposal({}, tables, notes + [note for note in whole.notes if note.startswith("No table takes")])
