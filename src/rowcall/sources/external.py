"""A source whose tables another tool, such as Fivetran, loads. Rowcall only notices their changes."""

from collections.abc import Iterator
from dataclasses import replace

from rowcall.config.postgres import ExternalSource
from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.checks import CheckResult, ProblemsAndNote, run_check
from rowcall.core.errors import Message
from rowcall.core.names import raw_schema
from rowcall.core.relation import Relation
from rowcall.ledger.checksums import RecordedChecksum, write_checksums
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.state import get_state, names_with_state, set_state, tick
from rowcall.ledger.tables import TableState, claim, external_key, mark_changed, mark_loaded, read_tables
from rowcall.sources.interface import DueLoad, Source, SourcesStatus, TableOrigin, source_by_prefix
from rowcall.sources.watched_tables import take_checksums
from rowcall.warehouse.interface import Session, WarehouseError

_UNREADABLE = "unreadable"


class External(Source[ExternalSource]):
    @classmethod
    def before_build(cls, db: Session, project: Project) -> list[Attention]:
        notice_external_changes(db, project)
        return _all_problems(db, project)

    def due_loads(self) -> list[DueLoad]:
        with open_warehouse(self.project).read() as db:
            changed = _look(db, self.project)[1]
        return [DueLoad(table, "another tool changed it") for table, (name, _) in changed.items() if name == self.name]

    def check(self, *, has_warehouse: bool) -> Iterator[CheckResult]:
        if has_warehouse:
            yield run_check(self.name, self._check_tables)

    def _check_tables(self) -> ProblemsAndNote:
        with open_warehouse(self.project).read() as db:
            return external_problems(db, self.project, self.name), "another tool loads it"

    @property
    def how_watched(self) -> str:
        return "another tool loads it; the sweep looks"

    @classmethod
    def add_status(cls, db: Session, project: Project, status: SourcesStatus) -> None:
        status.items += [replace(p, message=f"{p.subject}: {p.message}", detail="") for p in _all_problems(db, project)]

    def origin(self, table: Relation, state: TableState | None) -> TableOrigin | None:
        return self._table_origin(table, state, "loaded by another tool as", "another tool")


def notice_external_changes(db: Session, project: Project) -> list[Relation]:
    """Marks such a table changed in the ledger, which makes its models due. Returns those that it marked."""
    if not project.sources_of_kind("external"):
        return []
    known, (checksums, changed) = read_tables(db), _look(db, project)
    for table, (source, checksum) in changed.items():
        with db.transaction():
            if table not in known:
                claim(db, source, table, exists=False)
            now = tick(db)
            mark_changed(db, table, now)
            mark_loaded(db, table, now)
            set_state(db, external_key(table), checksum)
    write_checksums(db, "external", checksums)
    return list(changed)


def _look(db: Session, project: Project) -> tuple[list[RecordedChecksum], dict[Relation, tuple[str, str]]]:
    """Every table's checksum, and those that have changed with their source and their new checksum."""
    known = read_tables(db)
    tables = {
        db.name(table): (table, source)
        for table in sorted(db.relations())
        if (source := _source_of(project, table.schema))
        and (table not in known or known[table].source == source or get_state(db, external_key(table)))
    }
    checksums = take_checksums(db, "external", {sql: table for sql, (table, _) in tables.items()})
    changed = {
        table: (source, checksum)
        for sql, (table, source) in tables.items()
        if (checksum := checksums[sql].checksum or _UNREADABLE) != get_state(db, external_key(table))
    }
    return list(checksums.values()), changed


def external_problems(db: Session, project: Project, name: str) -> list[str]:
    """Says where an external source sees no table, and which of its tables could not be read at the last look."""
    source = project.source_of(name, ExternalSource)
    tables = sorted(table for table in db.relations() if _source_of(project, table.schema) == name)
    seen = {table.schema for table in tables}
    empty = (
        [s for s in map(str.lower, source.schemas) if s not in seen] if source.schemas or tables else [raw_schema(name)]
    )
    problems = [
        f"Rowcall sees no table in {schema}, so it cannot tell when that changes. If the other tool has loaded some, "
        "check `schemas`; on Snowflake, grant them with infra/snowflake/external.sql."
        for schema in empty
    ]
    unreadable = names_with_state(db, _UNREADABLE)
    for table in tables:
        if external_key(table) in unreadable:
            try:
                db.checksum(db.name(table))
            except WarehouseError as error:
                problems.append(Message.of(error, f"{table} cannot be read, so its changes go unnoticed. "))
    return problems


def _all_problems(db: Session, project: Project) -> list[Attention]:
    names = project.sources_of_kind("external")
    return [
        Attention.saying("warning", "source", name, p) for name in names for p in external_problems(db, project, name)
    ]


def _source_of(project: Project, schema: str) -> str | None:
    external = {name: source for name, source in project.sources.items() if isinstance(source, ExternalSource)}
    for name, source in external.items():
        if schema in map(str.lower, source.schemas):
            return name
    name = source_by_prefix(project, schema) or ""
    return name if name in external and not external[name].schemas else None
