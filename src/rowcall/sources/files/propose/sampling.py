"""Sorts a store's files into tables, and reads a sample of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from rowcall.config.files import DELTA_LOG, FileSource, FileTable
from rowcall.core.names import snake_case
from rowcall.sources.files.changes import names_an_operation
from rowcall.sources.files.formats.delta import DeltaView
from rowcall.sources.files.formats.file_names import format_of
from rowcall.sources.files.propose.given import Given
from rowcall.sources.files.propose.grouping import Group, alone, folder_name, group_paths, literal, regroup
from rowcall.sources.files.propose.sample import Sample, propose_format, read_sample, shows_utf8
from rowcall.sources.files.stores.interface import Store, StoredFile


def sample_groups(store: Store, files: Mapping[str, StoredFile], given: Given) -> dict[Group, Sample]:
    """Names suggest the groups. The columns of their files then split or join them."""

    def sample_of(group: Group) -> Sample:
        own, settings = [files[path] for path in group.paths], {"files": group.files}
        settings |= given.reading
        if settings.get("encoding", "utf-8").lower() not in ("utf-8", "utf8") and shows_utf8(store, own):
            del settings["encoding"]
        unnamed = [file for file in own if not format_of(file.path) and "format" not in settings]
        if (guessed := propose_format(store, unnamed) if unnamed else {}) is None:
            return Sample(settings)
        sample = read_sample(store, settings | guessed, own)
        sample.reasons |= dict.fromkeys(guessed, "the names of its files do not tell, but their content does")
        return sample

    if (glob := given.table.get("files")) and files:
        first = group_paths(files)[0]
        only = Group(first.name, glob[: glob.rfind("/") + 1], glob, tuple(sorted(files)))
        return dict(_with_other_parts(store, only, sample_of(only), files, given))
    by_folder: dict[str, dict[Group, Sample]] = defaultdict(dict)
    for group in group_paths(files):
        sample = sample_of(group)
        is_one_table = len(sample.shared_columns) * 2 > min(map(len, sample.headers), default=-1)
        if is_one_table or "format" in sample.settings or len(group.paths) > 20:
            by_folder[group.folder][group] = sample
        else:
            by_folder[group.folder] |= {single: sample_of(single) for single in map(alone, group.paths)}
    for folder, samples in by_folder.items():
        # A full load may lack the column by which its changes say what happened.
        headers = {frozenset(c for c in sample.columns if not names_an_operation(c)) for sample in samples.values()}
        # Two small lookup tables can both have just `id` and `name`.
        is_telling = min(map(len, headers)) > 2 or all(len(group.name) < 3 for group in samples) or "=" in folder
        has_changes = any(names_an_operation(name) for sample in samples.values() for name in sample.columns)
        is_telling = is_telling or has_changes or any(group.has_random_names for group in samples)
        if len(samples) > 1 and len(headers) == 1 and all(headers) and folder and is_telling:
            paths = sorted(path for group in samples for path in group.paths)
            by_folder[folder] = {group: sample_of(group) for group in regroup(folder, "", paths, files)}
    found = (item for samples in by_folder.values() for item in samples.items())
    return dict(each for group, sample in found for each in _with_other_parts(store, group, sample, files, given))


def _with_other_parts(
    store: Store, group: Group, sample: Sample, files: Mapping[str, StoredFile], given: Given
) -> Iterator[tuple[Group, Sample]]:
    """Gives a table for each sheet or list of the files, unless the user has chosen one."""
    setting = "sheet" if "sheet" in sample.settings else "records"
    if not sample.left_out or setting in given.table:
        yield group, sample
        return
    shared = {
        name: value
        for name, value in sample.settings.items()
        if name in ("files", "format", "compression", *given.table)
    }
    own = [files[path] for path in group.paths]
    others = {part: read_sample(store, shared | {setting: part}, own) for part in sample.left_out}
    for part, each in ({sample.settings[setting]: sample} | others).items():
        yield replace(group, name=f"{group.name}_{snake_case(part)}".strip("_"), part=part), each


def sample_delta(store: Store, folder: str) -> tuple[Group, Sample]:
    settings = {"files": f"{literal(folder)}**", "format": "delta"}
    view = DeltaView(store, FileSource(url=".", tables={"t": FileTable.model_validate(settings)}))
    [table] = [file for file in view.list() if file.path == folder + DELTA_LOG]
    sample = read_sample(view, settings, [table])
    sample.reasons["format"] = "only the log of a Delta table says which of its files count"
    return Group(folder_name(folder), folder, settings["files"], (table.path,)), sample
