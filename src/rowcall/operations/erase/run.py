"""`rowcall erase`, from the memory to the record.

The rows are remembered first and leave the raw table last, so that a run after a kill finds them again.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError, TransientError
from rowcall.core.wording import counted, listed
from rowcall.enrich.run import enrichment_lock
from rowcall.ledger import erasures
from rowcall.ledger.audit import read_models
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import request_purge
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.operations.erase.answers import prune_answers
from rowcall.operations.erase.copies import Cleaning, Copies
from rowcall.operations.erase.doubts import Review, files_with
from rowcall.operations.erase.excluded import clear_excluded_columns
from rowcall.operations.erase.lakehouse import clear_lakehouse
from rowcall.operations.erase.matching import Matcher, identifiers_in
from rowcall.operations.erase.subject import Request, Subject, read_request
from rowcall.operations.erase.traces import clear_files, clear_samples, renew_readers_file
from rowcall.operations.erase.trails import Trails, followed_columns
from rowcall.raw.erased import ErasedRecords
from rowcall.raw.history import mark_history_edited
from rowcall.sources.kinds import open_source
from rowcall.transform.build import build
from rowcall.transform.report import BuildReport
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Relation, Session
from rowcall.warehouse.purge import purge, storage_copies, storage_files
from rowcall.warehouse.sandbox import list_sandboxes


@dataclass(frozen=True)
class Preview:
    rows: Mapping[str, int]
    """How many rows each table loses, or has values blanked in. Kept versions are summed up by their model."""
    unsure: list[str]
    """The models that lineage cannot clear by a key. Their old versions may be dropped."""
    dropped: list[str]


@dataclass
class Record:
    """It holds no row value."""

    done: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What could not be cleared, each with what to do."""
    build: BuildReport | None = None


def prepare(project: Project, name: str, where: str) -> Request:
    """Checks what the user has typed, and asks the source for the table's key, unless it is switched off."""
    with open_warehouse(project).read() as db:
        request = read_request(project, db, name, where)
    source = open_source(project, request.source)
    try:
        return replace(request, key=source.keys().get(request.table, ()))
    except SettingsError:
        if source.settings.is_on:
            raise
        return request


def preview(project: Project, request: Request) -> Preview:
    warehouse = open_warehouse(project)
    with warehouse.read() as db, ExitStack() as stack:
        found = _Found(db, stack, project, request, may_write=False)
        unsure = [
            family.name
            for family in found.copies.families
            if family.model and family.tables
            if family.reach.is_unknown
            or any(not pool.value for pool in family.reach.pools.values())
            or not all(identifiers_in(trail, found.subject.keys, trail.values) for trail in family.reach.trails)
        ]
    dropped = [f"the sandbox {name}" for name in list_sandboxes(project, warehouse)]
    dropped += ["the earlier versions of the lakehouse's tables"] if project.lakehouse else []
    return Preview(found.counts, unsure, dropped + [path.name for path in storage_copies(warehouse)])


def erase(project: Project, request: Request) -> Record:
    """An enrichment that is under way would put its answers back, so it ends first."""
    with enrichment_lock(project):
        return _erase(project, request)


def _erase(project: Project, request: Request) -> Record:
    warehouse, record = open_warehouse(project), Record(*clear_excluded_columns(project))
    with warehouse.write() as db, ExitStack() as stack:
        found = _Found(db, stack, project, request)
        found.clear(record)
        texts, since = found.texts, erasures.unfinished_since(db, request.table)
    record.done += clear_files(project, warehouse, record.left)
    if since and found.copies.families:
        _build(project, record)
    value = [request.value] if found.subject.is_telling else []
    with warehouse.write() as db:
        copies = _copies(db, project, request.table, found.subject)
        review = Review(db, copies, record.done, record.left)
        if since:
            found.answers += prune_answers(db, project, copies)
            review.compare_with_new_builds(since, found.matcher.unmatched)
        review.search(value, texts)
        request_purge(db)
        record.done += renew_readers_file(db)
    if found.answers:
        record.done.append(f"Deleted {counted(found.answers, 'cached answer')}.")
    purged = purge(warehouse, found.cleanings)
    record.done += purged.done
    record.left += purged.left
    clear_lakehouse(project, record.done, record.left)
    for path in files_with(request.value, project.state_dir, storage_files(warehouse)) if value else ():
        record.left.append(f"The file {path} has the value. Delete it; if it is another target's, erase there too.")
    record.left = [line.replace(request.value, "...") if value else line for line in record.left]
    with warehouse.write() as db, db.transaction():
        if not record.left:
            erasures.set_unfinished(db, request.table, None)
        record_command(db, request.command, "\n".join([*record.done, *(f"Left: {line}" for line in record.left)]))
    return record


def _build(project: Project, record: Record) -> None:
    """Aggregates lose the rows only by it. If it cannot run, the review names what it would have cleared."""
    try:
        record.build = build(project)
    except (TransientError, WarehouseDamaged):
        raise
    except RowcallError as error:
        record.done.append(f"No model could be built anew: {error}")


def _copies(db: Session, project: Project, table: Relation, subject: Subject, *, may_write: bool = True) -> Copies:
    models = read_models(db)
    trails = Trails(db, project, models, table, followed_columns(subject.columns), subject.keys)
    return Copies(db, project, models, trails, may_write=may_write)


class _Found:
    """Where the rows are. Finding that changes nothing."""

    def __init__(
        self, db: Session, stack: ExitStack, project: Project, request: Request, *, may_write: bool = True
    ) -> None:
        self._db, self._project, self._request = db, project, request
        self.subject = subject = Subject(db, stack, request)
        self.copies = _copies(db, project, request.table, subject, may_write=may_write)
        self.matcher = Matcher(db, stack, subject)
        self.texts, self.answers = self.matcher.texts, 0
        self.cleanings: dict[Relation, Cleaning] = {}
        self.counts = {str(table): Cleaning([subject.is_theirs(table)]).count(db, table) for table in subject.stores}
        versions = {version.rows for version in self.copies.versions.versions.values()}
        for family in self.copies.families if subject.stores else ():
            for table in family.tables:
                if count := (cleaning := self.matcher.cleaning(family, table)).count(db, table):
                    self.cleanings[table] = cleaning
                    label = f"kept versions of {family.name}" if table in versions else str(table)
                    self.counts[label] = self.counts.get(label, 0) + count
        self.counts = {label: count for label, count in self.counts.items() if count}

    def clear(self, record: Record) -> None:
        db, subject, request, table = self._db, self.subject, self._request, self._request.table
        with db.transaction():
            subject.remember()
            columns = subject.columns or open_source(self._project, request.source).declared_columns.get(table, {})
            erased = ErasedRecords(db, table, list(columns))
            if bad_rows := erasures.forget_bad_rows(db, request.source, table.name, lambda text: text in erased):
                self.counts["the quarantine"] = bad_rows
            if self.counts:
                erasures.set_unfinished(db, table, tick(db))
        record.done += [f"Cleared {counted(count, 'row')} in {label}." for label, count in self.counts.items()]
        if not self.counts:
            record.done.append(f"No row of {table}, or made from it, has that {request.column}.")
        record.done.append(f"Such rows stay out of {table} from now on, by their {_known_by(subject)}.")
        if not erasures.unfinished_since(db, table):
            return
        self.copies.clear(self.cleanings, record.left)
        clear_samples(db, read_models(db, with_tests=True), self.copies, record.left)
        with db.transaction():
            for store in reversed(subject.stores):
                db.execute(f"delete from {db.name(store)} where {subject.is_theirs(store)}")
            if subject.history:
                mark_history_edited(db, table)
            mark_changed(db, table, now := tick(db))
            erasures.set_unfinished(db, table, now)
        self.answers = prune_answers(db, self._project, self.copies)


def _known_by(subject: Subject) -> str:
    return " or their ".join(dict.fromkeys(listed(key) for key in ([subject.column], subject.key) if key))
