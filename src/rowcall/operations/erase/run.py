"""`rowcall erase`, from the memory to the record.

The rows are remembered first and leave the raw table last, so that a run after a kill finds them again. From the first
write to the last, the ledger has the erasure as unfinished.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError, contained
from rowcall.core.wording import counted, listed
from rowcall.enrich.run import enrichment_lock
from rowcall.lakehouse.landing import land, land_now
from rowcall.ledger import erasures
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import request_purge
from rowcall.ledger.state import utc_now
from rowcall.operations.erase.answers import prune_answers
from rowcall.operations.erase.clearing import Clearing, read_copies
from rowcall.operations.erase.excluded import clear_excluded_columns
from rowcall.operations.erase.lakehouse import clear_lakehouse
from rowcall.operations.erase.request import Request, read_request, read_table
from rowcall.operations.erase.review import Review
from rowcall.operations.erase.traces import clear_files, files_with, renew_readers_file
from rowcall.sources.kinds import open_source
from rowcall.transform.build import build
from rowcall.transform.report import BuildReport
from rowcall.transform.request import BuildRequest


@dataclass(frozen=True)
class Preview:
    rows: Mapping[str, int]
    """How many rows each table loses, or has values blanked in. Kept versions are summed up by their model."""
    joined: list[str]
    """The models that also lose other tables' rows, since an inner join finds no partner for them any more."""
    rebuilt: list[str]
    """The models in which their rows cannot be told from others'. Old versions of them may be dropped."""
    unsure: list[str]
    """Those of them that no build makes anew."""
    dropped: list[str]


@dataclass
class Record:
    """What an erasure did. It holds no row value."""

    done: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What could not be cleared, each with what to do."""
    build: BuildReport | None = None


def prepare(project: Project, name: str, where: str) -> Request:
    """Checks what the user has typed, and asks the source for the table's key, unless it is switched off."""
    with open_warehouse(project).read() as db:
        request = read_request(project, db.landing, name, where)
    source = open_source(project, request.source)
    try:
        return replace(request, key=source.keys().get(request.table, ()))
    except SettingsError:
        if source.settings.is_on:
            raise
        return request


def preview(project: Project, request: Request) -> Preview:
    land_now(project)
    warehouse = open_warehouse(project)
    with warehouse.read() as db, ExitStack() as stack:
        found = Clearing.find(db, stack, project, request)
        review, since = Review(db, found.copies, request, [], []), utc_now() if found.counts else None
        doubted = [
            family
            for family in found.copies.families
            if family.model and any(review.uncovered(family, t, since, family in found.unsure) for t in family.tables)
        ]
    dropped = [f"the sandbox {name}" for name in warehouse.sandboxes.names()]
    dropped += ["the earlier versions of the lakehouse's tables"] if project.lakehouse else []
    dropped += [path.name for path in warehouse.storage_copies()]
    unsure = [family.name for family in doubted if family.is_stateful]
    return Preview(found.counts, found.joined, [family.name for family in doubted], unsure, dropped)


def erase(project: Project, request: Request) -> Record:
    """An enrichment that is under way would put its answers back, so it ends first."""
    with enrichment_lock(project):
        return _erase(project, request)


def _erase(project: Project, request: Request) -> Record:
    warehouse, record = open_warehouse(project), Record(*clear_excluded_columns(project))
    with warehouse.write() as db, ExitStack() as stack:
        land(db, project)
        found = Clearing.find(db, stack, project, request)
        texts = found.subject.texts()
        id, erasure = found.clear(record.done, record.left)
        answers = prune_answers(db, project, found.copies) if erasure.since else 0
    record.done += clear_files(project, warehouse, record.left)
    if models := [family.model.node_id for family in found.copies.families if family.model]:
        _build(project, record, models if erasure.since else [])
    value = [request.value] if found.subject.is_telling else []
    with warehouse.write() as db:
        copies = read_copies(db, project, found.subject)
        answers += prune_answers(db, project, copies) if erasure.since else 0
        land(db, project)
        review = Review(db, copies, request, record.done, record.left)
        review.compare_with_new_builds(erasure.since, erasure.unsure)
        tables = set(map(str, copies.state.catalog))
        standing = {table: line for table, line in erasure.unverifiable.items() if table in tables}
        erasure = replace(erasure, unverifiable=standing | review.search(value, texts))
        with db.transaction():
            erasures.set_unfinished(db, request.table, id, erasure)
            request_purge(db)
        record.done += renew_readers_file(db)
    record.done += [f"Deleted {counted(answers, 'cached answer')}."] if answers else []
    record.left += erasure.unverifiable.values()
    purged = warehouse.purge(found.cleanings)
    record.done += purged.done
    record.left += purged.left
    clear_lakehouse(project, record.done, record.left)
    for path in files_with(request.value, project.state_dir, warehouse.storage_files()) if value else ():
        record.left.append(f"The file {path} has the value. Delete it; if it is another target's, erase there too.")
    record.left = [line.replace(request.value, "...") if value else line for line in record.left]
    with warehouse.write() as db, db.transaction():
        message = (
            f"`rowcall {request.command}` of {utc_now():%Y-%m-%d %H:%M} UTC is not finished. {listed(record.left)} "
            f"Once none of the person's data is left, `rowcall erase {request.name} --accept` ends it too."
        )
        erasures.set_unfinished(db, request.table, id, replace(erasure, message=message) if record.left else None)
        record_command(db, request.command, "\n".join([*record.done, *(f"Left: {line}" for line in record.left)]))
    return record


def _build(project: Project, record: Record, ids: list[str]) -> None:
    """Aggregates lose the rows only by it. If it cannot run, the review names what it would have cleared."""
    with contained(lambda error: record.done.append(f"No model could be rebuilt: {error}")):
        record.build = build(project, BuildRequest(also=ids), writes_readers_file=False)


def unfinished(project: Project, name: str) -> dict[str, str]:
    """What `rowcall status` says of each of a table's unfinished erasures, by its id."""
    with open_warehouse(project).read() as db:
        _, table = read_table(project, db.landing, name)
        return {id: erasure.message for id, erasure in erasures.read_unfinished(db, table).items()}


def accept(project: Project, name: str, messages: Mapping[str, str]) -> None:
    """Ends these `unfinished` erasures on the user's word."""
    with open_warehouse(project).write() as db, db.transaction():
        _, table = read_table(project, db.landing, name)
        for id in messages:
            erasures.set_unfinished(db, table, id, None)
        record_command(db, f"erase {name} --accept", "\n".join(f"Accepted: {text}" for text in messages.values()))
