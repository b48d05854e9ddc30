"""A source's files are known by their paths below its url, so the ledger holds for that url alone."""

import os
import posixpath
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.ledger import files as ledger
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_landing
from rowcall.ledger.file_sources import Place, read_place, write_place
from rowcall.ledger.tables import external_tables, read_tables
from rowcall.raw.move import move_tables
from rowcall.sources.files.known import prepare_changes
from rowcall.sources.files.stores.interface import split_url
from rowcall.warehouse.interface import Loading


def place_of(project: Project, source: FileSource) -> Place:
    url = source.url or ""
    if source.is_remote:
        url = f"{url.partition('://')[0]}://{'/'.join(split_url(url))}".rstrip("/")
        return Place(url, url)
    folder = (project.root / Path(url).expanduser()).resolve()
    return Place(str(folder), os.path.relpath(folder, project.root.resolve()))


def moved_problem(db: Loading, name: str, place: Place) -> str | None:
    stored = read_place(db, name)
    if not stored or stored.url == place.url or stored.from_project == place.from_project:
        return None
    if not any(source == name for source, _ in ledger.count_loaded(db)):
        return None
    return (
        f"The url of {name} now names {place.url}, and its tables hold the files of {stored.url}. A file of the same "
        f"name would overwrite their rows. Put the url back, or run `rowcall resync {name} --moved`, which keeps them."
    )


def misplaced_tables(db: Loading, name: str, source: FileSource) -> dict[Relation, Relation]:
    """The raw tables that are not where `schema` puts them, each with that place."""
    schema = source.raw_schema(name)
    old = {table for table, state in read_tables(db).items() if state.source == name and table.schema != schema}
    return {table: replace(table, schema=schema) for table in sorted(old - external_tables(db) if old else ())}


def require_in_place(db: Loading, project: Project, name: str, subject: str) -> None:
    """Raises if the source's url or `schema` has changed since its last load. `subject` is the setting, in words."""
    source = project.source_of(name, FileSource)
    if problem := moved_problem(db, name, place_of(project, source)):
        raise RowcallError(problem)
    if misplaced_tables(db, name, source):
        raise RowcallError(f"{subject} has changed. Run `rowcall load {name}` first.")


def accept_move(project: Project, name: str) -> str:
    """Makes the url the source's. Each loaded file gets its path as seen from there, such as `../2025/a.csv`.

    Says what it did. The next load finds the files that have moved along, by their bytes.
    """
    place = place_of(project, source := project.source_of(name, FileSource))
    with open_landing(project).write() as db, ExitStack() as stack:
        if not ((old := read_place(db, name)) and moved_problem(db, name, place)):
            return f"{name} has not moved: its url names the place that was loaded."

        def from_here(path: str) -> str:
            return posixpath.relpath(f"{_as_path(old)}/{path}", _as_path(place))

        move_tables(db, name, misplaced_tables(db, name, source))
        changes = []
        for table in sorted(table for owner, table in ledger.count_loaded(db) if owner == name):
            updates = {
                e: replace(e, file=from_here(e.file), copy_of=e.copy_of and from_here(e.copy_of), gone_at=None)
                for e in ledger.read_entries(db, name, table)
            }
            changes.append(prepare_changes(db, stack, name, Relation(source.raw_schema(name), table), updates))
        outcome = f"{name} now follows {place.url}. The rows that came from {old.url} stay."
        with db.transaction():
            for apply in changes:
                apply()
            write_place(db, name, place)
            record_command(db, f"resync {name} --moved", outcome)
    return outcome


def _as_path(place: Place) -> str:
    return f"/{place.url.replace('://', ':/')}" if "://" in place.url else place.url
