"""Drops, or lets go of, what is left of tables, sources and pipelines that are no longer in the project."""

from dataclasses import dataclass
from functools import partial

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.names import ENRICHED, WORK_PREFIX
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.pauses import set_paused
from rowcall.ledger.postgres import sources_with_slots
from rowcall.ledger.publications import Address, PublicationLedger, read_addresses
from rowcall.ledger.removal import forget_source, forget_table
from rowcall.ledger.state import get_state
from rowcall.ledger.tables import external_key, read_tables
from rowcall.publishing.apply import apply
from rowcall.publishing.plan import Plan, plan_pruning
from rowcall.publishing.readers import update_readers_file
from rowcall.publishing.state import State
from rowcall.raw.history import stored_history
from rowcall.raw.loading import loading_table
from rowcall.raw.overruled import overruled_table
from rowcall.sources.kinds import open_sources
from rowcall.transform.up_to_date import mark_out_of_date
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class Leftovers:
    addresses: list[Address]
    raw_tables: dict[Relation, str]
    """With their sources."""
    foreign: set[Relation]
    """Those of the raw tables that another tool loads. They are only forgotten."""

    @property
    def dropped(self) -> list[Relation]:
        return [*(entry.relation for entry in self.addresses), *sorted(self.raw_tables.keys() - self.foreign)]


def find_leftovers(project: Project, name: str) -> Leftovers:
    """`name` is a pipeline, a source, SOURCE.TABLE, or a table by its own name or as schema.table."""
    with open_warehouse(project).read() as db:
        return _find(db, project, name)


def drop_leftovers(project: Project, name: str, *, keep_tables: bool) -> str:
    """Working copies, kept versions and the ledger's entries go too. Gives what it did."""
    with open_warehouse(project).write() as db:
        found = _find(db, project, name)
        state = State.of(db, {entry.relation.database for entry in found.addresses})
        plan = plan_drop(state.ledger, found, keep_tables=keep_tables)
        let_go = [*(found.dropped if keep_tables else ()), *sorted(found.foreign)]
        parts = {"Dropped": [] if keep_tables else found.dropped, "Stopped managing": let_go}
        outcome = " ".join(
            f"{verb} {counted(len(some), 'relation')}: {', '.join(map(str, some))}."
            for verb, some in parts.items()
            if some
        )

        def finish() -> None:
            _forget(db, project, found, {entry.pipeline for entry in state.ledger.addresses.values()})
            record_command(db, f"drop {name}", outcome)

        apply(db, state, plan, with_intent=partial(mark_out_of_date, db), with_outcome=finish)
        update_readers_file(db, state.ledger)
        apply(db, state, plan_pruning(state.ledger, project.keep_publications, project.keep_daily))
        return outcome


def plan_drop(ledger: PublicationLedger, found: Leftovers, *, keep_tables: bool) -> Plan:
    in_use = {entry.working_copy for entry in ledger.addresses.values() if entry.node_id}
    copies = {Relation.parse(name) for name in {entry.working_copy for entry in found.addresses} - in_use if name}
    copies = {copy for copy in copies if copy.schema.startswith(WORK_PREFIX)}
    beside = {overruled_table(source, table.name) for table, source in found.raw_tables.items()}
    beside |= set(map(loading_table, found.raw_tables.keys() - found.foreign))
    return Plan(
        drop=[] if keep_tables else found.dropped,
        drop_copies=sorted(copies | beside),
        baselines=dict.fromkeys(copies),
        forget=[entry.relation for entry in found.addresses],
    )


def _forget(db: Session, project: Project, found: Leftovers, pipelines: set[str]) -> None:
    for table, source in found.raw_tables.items():
        forget_table(db, source, table)
    for source in {*found.raw_tables.values()} - project.sources.keys() - {s.source for s in read_tables(db).values()}:
        forget_source(db, source)
        set_paused(db, "source", source, False)
    for pipeline in {entry.pipeline for entry in found.addresses} - pipelines:
        set_paused(db, "pipeline", pipeline, False)


def _find(db: Session, project: Project, name: str) -> Leftovers:
    wanted, sources = name.lower(), open_sources(project)
    left = [entry for entry in read_addresses(db).values() if not entry.node_id]
    unwanted = {
        table: state.source
        for table, state in read_tables(db).items()
        if (table.name not in project.enrichments if table.schema == ENRICHED else state.source not in sources)
        or (state.source in sources and not sources[state.source].still_loads(db.landing, table))
    }
    addresses = [entry for entry in left if wanted in (entry.pipeline, entry.address)]
    tables = {t: source for t, source in unwanted.items() if wanted in (source, f"{source}.{t.name}", str(t))}
    if not (addresses or tables):
        addresses = [entry for entry in left if entry.relation.name == wanted]
        tables = {table: source for table, source in unwanted.items() if table.name == wanted}
        if len(named := [*(entry.address for entry in addresses), *map(str, tables)]) > 1:
            raise SettingsError(f"{name} names {counted(len(named), 'table')}. Name one of {', '.join(named)}.")
    tables |= {history: source for table, source in tables.items() if (history := stored_history(db.landing, table))}
    if not (addresses or tables):
        others = sorted({*(entry.address for entry in left), *map(str, unwanted)})
        raise SettingsError(
            f"Nothing of {name} is left behind. Take it out of the project first, and for models run `rowcall build`."
            + (f" These are: {', '.join(others)}." if others else "")
        )
    if with_slot := sorted({*tables.values()}.difference(sources).intersection(sources_with_slots(db))):
        raise SettingsError(
            f"{with_slot[0]} still has a replication slot. Run `rowcall drop-slot {with_slot[0]}` first."
        )
    return Leftovers(addresses, tables, {table for table in tables if get_state(db, external_key(table))})
