"""What a load would take, without loading it or writing to the ledger."""

from contextlib import closing

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.wording import counted, listed
from rowcall.ledger.connect import open_warehouse
from rowcall.raw.history import lacking_history
from rowcall.sources.files.content import Contents
from rowcall.sources.files.place import place_of
from rowcall.sources.files.plan import Table
from rowcall.sources.files.settling import LONGEST_PAUSE
from rowcall.sources.files.survey import Misplaced, Survey, Surveyor, open_files
from rowcall.sources.interface import DueLoad, due_moves, with_histories


def due_loads(project: Project, name: str) -> list[DueLoad]:
    source, warehouse = project.source_of(name, FileSource), open_warehouse(project)
    tables = Table.all_of(name, source)
    with closing(Contents(open_files(project, source))) as contents:
        surveyor = Surveyor(
            name, source, place_of(project, source), tables, warehouse, contents, (), [], only_looks=True
        )
        try:
            surveys = surveyor.survey(tables, None)
        except Misplaced as misplaced:
            return due_moves(misplaced.moves)
    due = [DueLoad(survey.plan.table.relation, reason) for survey in surveys if (reason := _reason(survey))]
    if not (keeping := {table.relation for table in tables if table.keeps_history}):
        return due
    with warehouse.read() as db:
        return with_histories(due, keeping, lacking_history(db, keeping, db.relations()))


def _reason(survey: Survey) -> str:
    plan = survey.plan
    # A load pauses for a delivery that is about to hold still.
    soon = [name for name, wait in survey.waits.items() if wait.seconds and wait.seconds <= LONGEST_PAUSE]
    paths = [*(file.path for file in plan.due), *soon]
    again = {file.path for file in plan.due if plan.was_loaded(file)}
    kinds = {
        "new file": [path for path in paths if path not in plan.taken],
        "changed file": [path for path in paths if path in plan.taken and path not in again],
        "removed file": [entry.file for entry in plan.removed],
    }
    reasons = [f"{counted(len(found), kind)}: {listed(found)}" for kind, found in kinds.items() if found]
    return "; ".join([*reasons, *([f"{counted(len(again), 'file')} to read again"] if again else [])])
