"""Repairs a damaged warehouse, makes due whatever can be made again, and says what cannot."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from rowcall.config.project import Project
from rowcall.core.names import DELETED, ENRICHED, FILE, LEDGER, MODIFIED, SYNCED, VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.ledger import recovery
from rowcall.ledger.audit import ModelEntry, read_models
from rowcall.ledger.commands import last_run_of, record_command
from rowcall.ledger.connect import open_landing, open_warehouse
from rowcall.ledger.files import FileEntry, add_entries
from rowcall.ledger.postgres import forget_position
from rowcall.ledger.publications import Address
from rowcall.ledger.state import tick
from rowcall.ledger.tables import claim, history_table, mark_changed, mark_loaded, read_tables
from rowcall.publishing.apply import apply
from rowcall.publishing.plan import Plan
from rowcall.publishing.state import State
from rowcall.sources.kinds import open_sources
from rowcall.transform.takeover import take_over_again
from rowcall.transform.up_to_date import mark_out_of_date
from rowcall.warehouse.damage import Salvage
from rowcall.warehouse.interface import Session

_COMMAND = "repair"
_LOST_FOR_GOOD = {
    "answers": "The model's answers are lost, and will be paid for again.",
    "calls": "The record of model calls is lost, so `max_calls` counts from now.",
    "loads": "The record of earlier loads is lost.",
    "builds": "The record of earlier builds is lost.",
    "baselines": "What the audit found at adoption is lost, so those findings block until they are allowed.",
    "pauses": "The record of pauses is lost, so nothing is paused.",
    "publications": "The record of earlier publications is lost.",
    "erasures": "The memory of erased rows is lost, so they can come back. Run each `rowcall erase` again.",
    "commands": "The record of earlier commands is lost.",
}
"""By the ledger's table. What its other tables hold is reconstructed."""
_LOST_COMMITS = (
    "The write-ahead log was damaged, so the last commits are lost, each as a whole. Their loads, builds and model "
    "calls are made again; a change that was made by hand is not."
)
_LOST_SLOT = (
    "The name of the replication slot of {} is lost. The next sync makes a new one: drop the older slot and "
    "publication, whose names begin with rowcall_, or the server keeps its log for ever."
)


@dataclass
class RepairReport:
    """It holds no row values."""

    done: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What is lost, or cannot be vouched for."""
    has_work: bool = False
    """Whether something must be loaded or built again."""
    raw_rows: dict[Relation, int] = field(default_factory=dict)
    """How many rows each raw table had that is read again from nothing."""


def repair(project: Project) -> RepairReport | None:
    """None if the warehouse is sound. The work that it leaves is due, so any later run does it."""
    report = RepairReport()

    def reconcile(db: Session, found: Salvage) -> None:
        models = {model.table: model for model in read_models(db).values() if model.kind != "source"}
        _Reconciliation(db, project, found, report, State.of(db), models).run()
        record_command(db, _COMMAND, "\n".join([*report.done, *report.doubts]))

    return report if open_warehouse(project).salvage(reconcile) else None


def last_repair(project: Project) -> tuple[datetime, str] | None:
    """When it ran, and what it said."""
    with open_warehouse(project).read() as db:
        return last_run_of(db, _COMMAND)


def shortfalls(project: Project, report: RepairReport) -> Iterator[str]:
    """Call it after the run that reads the raw tables again."""
    with open_landing(project).read() as db:
        for table, had in report.raw_rows.items():
            has = db.value(f"select count(*) from {db.name(table)}") if db.columns(table) else 0
            if has < had:
                yield f"{table} had {counted(had, 'row')}, deleted ones included. Its source gave back {has:,}."


@dataclass
class _Reconciliation:
    """Brings the ledger in line with the tables that are left."""

    db: Session
    project: Project
    found: Salvage
    report: RepairReport
    state: State
    models: dict[Relation | None, ModelEntry]
    plan: Plan = field(default_factory=Plan)

    def __post_init__(self) -> None:
        own = (table for table in self.state.catalog if not table.database)
        self.tables = {*own, *self.db.landing.relations(), *self.found.lost}
        self.loaded_sources = {name: source for name, source in open_sources(self.project).items() if source.flow}
        self.touched = self.found.lost.keys() | self.found.unverified

    def run(self) -> None:
        found, report = self.found, self.report
        report.done.append(f"The damaged file was copied to {found.backup}.")
        if found.restored_blocks:
            report.done.append(
                f"{counted(found.restored_blocks, 'block')} of metadata came back exactly, from its copy."
            )
        if found.lost_commits:
            report.doubts.append(_LOST_COMMITS)
        report.has_work = bool(self.touched or found.lost_commits)
        if not report.has_work:
            report.done.append("Every table was read, and is whole.")
            return
        mark_out_of_date(self.db)
        self._reconcile_ledger()
        self._verify_versions()
        others = [table for table in sorted(self.touched) if table.schema not in (LEDGER, VERSION_SCHEMA)]
        kept = [table for table in others if self._reconcile(table)]
        apply(self.db, self.state, self.plan)
        if any(table.schema == LEDGER for table in found.unverified):
            kept.append(Relation(LEDGER, "*"))
        if kept:
            report.doubts.append(
                "A damaged block of metadata had no copy, and was taken as it is. These tables are kept, since their "
                "past exists nowhere else, but any value in them may be wrong. Compare them with a backup: "
                f"{', '.join(map(str, kept))}."
            )

    def _verify_versions(self) -> None:
        """A version is known by its checksum, so one that may be damaged is either proved whole or dropped."""
        lost = {table for table in self.found.lost if table.schema == VERSION_SCHEMA}
        lost |= {version for version, parts in self.state.shared_storage.items() if parts & lost}
        state, damaged = self.state, []
        for version in state.ledger.versions.values():
            is_in_doubt = self.touched & state.storage(version)
            if version.rows and is_in_doubt and state.checksums.measure(version.rows)[1] != version.checksum:
                damaged.append(version.id)
                lost.add(version.rows)
        apply(self.db, state, Plan(discard_versions=damaged, prune=bool(lost)))
        if lost:
            self.report.doubts.append(
                f"These kept versions were damaged, and are lost: {listed(sorted(map(str, lost)))}."
            )

    def _reconcile(self, table: Relation) -> bool:
        """Whether it stays, unverified."""
        db, done, is_lost = self.db, self.report.done, table in self.found.lost
        model, state = self.models.get(table), read_tables(db).get(table)
        if state and table in map(history_table, read_tables(db)):
            recovery.make_files_due(db, state.source, table.name)  # In case it only has such a name.
            if is_lost:
                self.report.doubts.append(f"{table} was damaged. Its versions are lost; it restarts from its table.")
            return not is_lost
        if state and state.source in self.loaded_sources:
            done.append(f"{table} {'was damaged, and ' if is_lost else ''}is read again from its source.")
            recovery.make_files_due(db, state.source, table.name)
            if not is_lost:  # A sync reads a missing table again by itself.
                forget_position(db, state.source)
            elif (rows := self.found.lost[table]) is not None:
                self.report.raw_rows[table] = rows
            else:
                self.report.doubts.append(f"The rows of {table} that its source no longer has are lost.")
            return not is_lost
        if self.state.ledger.version_for(table):
            self.plan.drop_copies.append(table)
            self.plan.invalidate.append(table)
            done.append(f"{table} {'was damaged, and ' if is_lost else ''}is restored from its kept version.")
            return False
        is_copy = (table in self.state.ledger.addresses and not self._is_stateful(table)) or (
            state and table.schema == ENRICHED
        )
        if is_copy or (model and (model.kind == "seed" or model.materialized == "table")):
            self.plan.drop_copies.append(table)
            done.append(f"{table} {'was damaged, and ' if is_lost else ''}is built again.")
            return False
        if is_lost:
            if model.kind == "snapshot" if model else table.schema == "history":
                fate = "Its history is lost; the snapshot starts over."
            elif model:
                fate = "It is built again, but the rows that its inputs no longer give are lost."
            else:
                fate = "Its rows are lost, except those that a model builds again."
            self.report.doubts.append(f"{table} was damaged. {fate}")
        return not is_lost

    def _reconcile_ledger(self) -> None:
        db, report = self.db, self.report
        if not any(table.schema == LEDGER for table in self.touched):
            return
        lost = {table.name for table in self.found.lost if table.schema == LEDGER}
        report.doubts += [
            f"{LEDGER}.{name} was damaged. {fate}" for name, fate in _LOST_FOR_GOOD.items() if name in lost
        ]
        if others := sorted(f"{LEDGER}.{name}" for name in lost - _LOST_FOR_GOOD.keys()):
            report.done.append(f"What the ledger held in {', '.join(others)} was damaged, and is reconstructed.")
        # Every check runs again: a finding or a failure that is lost must not let a pipeline through.
        recovery.make_checks_due(db)
        # Replication slots are named after the ledger's id.
        if "state" in lost and not recovery.recover_id(db) and (names := self.project.sources_of_kind("postgres")):
            report.doubts.append(_LOST_SLOT.format(listed(names)))
        if "source_tables" in lost:
            self._claim_tables()
        if "addresses" in lost:
            marts = filter(self._is_published_mart, self.tables)
            apply(db, self.state, Plan(entries={table: Address(str(table), table.schema) for table in marts}))
        if lost & {"addresses", "versions", "stamps"}:
            take_over_again(db, self.project)
        if "files" in lost:
            self._enter_files()
        if "quarantine" in lost:
            recovery.make_files_with_bad_rows_due(db)

    def _claim_tables(self) -> None:
        owners = {Relation(ENRICHED, name): f"enrichment {name}" for name in self.project.enrichments}
        for name, source in self.loaded_sources.items():
            for table in self.tables:
                has_shape = table in self.found.lost or SYNCED in self.db.landing.columns(table)
                if source.may_own(table) and has_shape:
                    owners[table] = name
        for table in owners.keys() & self.tables:
            claim(self.db, owners[table], table, exists=False)
            mark_changed(self.db, table, now := tick(self.db))
            if table.schema != ENRICHED:
                mark_loaded(self.db, table, now)

    def _enter_files(self) -> None:
        """Each file that has rows, as an unknown version. Or loading it again would add its rows a second time."""
        db = self.db.landing
        recovery.empty_quarantine(db)  # The files bring their bad rows again.
        for table, state in read_tables(db).items():
            if state.source in self.loaded_sources and db.columns(table).keys() >= {FILE, DELETED}:
                files = db.rows(f"select {db.quote(FILE)}, max({db.quote(MODIFIED)}) from {db.name(table)} group by 1")
                entries = [FileEntry(file, "", modified, 0, "loaded", settings="") for file, modified in files]
                add_entries(db, state.source, table.name, entries, tick(db))

    def _is_stateful(self, address: Relation) -> bool:
        """Whether it may be the only place of a model's past, since no version of it is kept."""
        copy = self.state.ledger.addresses[address].working_copy
        model = self.models.get(Relation.parse(copy)) if copy else None
        return bool(model and model.materialized in ("snapshot", "incremental") and model.table not in self.tables)

    def _is_published_mart(self, table: Relation) -> bool:
        is_pipeline = (self.project.dbt_dir / "models" / "marts" / table.schema).is_dir()
        return is_pipeline and Relation("marts", table.name) in self.tables
