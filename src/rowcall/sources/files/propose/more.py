"""Proposes tables for the files of a source that none of its tables takes."""

from dataclasses import replace
from pathlib import Path

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.relation import Relation
from rowcall.sources.files.propose.tables import propose_files
from rowcall.sources.files.stores import open_store
from rowcall.sources.proposal import Proposal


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
