"""The stored tables that a raw table has reached, and how rows leave them without upsetting the gate."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import contained
from rowcall.core.names import ENRICHED, VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.publications import Version
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.lineage.forward import ForwardLineage
from rowcall.lineage.rows import TableLineage
from rowcall.publishing.apply import apply
from rowcall.publishing.plan import Edit, Plan, Promotion
from rowcall.publishing.state import State
from rowcall.publishing.versions import unshare_versions
from rowcall.warehouse.interface import Session

_NOT_CLEARED = "{} could not be cleared. {}"


@dataclass
class Cleaning:
    """Conditions on the rows of one table."""

    deletes: list[str] = field(default_factory=list)
    blanks: list[tuple[str, Collection[str]]] = field(default_factory=list)
    """Each with the columns that become NULL."""
    required: Mapping[str, ColumnType] = field(default_factory=dict)
    """The columns that take no NULL. One of text becomes empty, and any other stays."""

    def count(self, db: Session, table: Relation) -> int:
        conditions = [*self.deletes, *(condition for condition, _ in self._updates(db, table))]
        return db.value(f"select count(*) from {db.name(table)} where {any_of(conditions)}") if conditions else 0

    def apply(self, db: Session, table: Relation) -> None:
        if self.deletes:
            db.execute(f"delete from {db.name(table)} where {any_of(self.deletes)}")
        for condition, nulls in self._updates(db, table):
            db.execute(f"update {db.name(table)} set {nulls} where {condition}")

    def _updates(self, db: Session, table: Relation) -> Iterator[tuple[str, str]]:
        for condition, names in self.blanks:
            blank = {db.column(table, name): "null" for name in sorted(names) if name not in self.required}
            blank |= {db.column(table, name): "''" for name in sorted(names) if self.required.get(name) == "text"}
            if blank:
                is_filled = any_of([f"{column} is distinct from {value}" for column, value in blank.items()])
                yield f"({condition}) and ({is_filled})", ", ".join(f"{c} = {value}" for c, value in blank.items())


def any_of(conditions: Iterable[str]) -> str:
    return " or ".join(f"({condition})" for condition in conditions) or "false"


@dataclass(frozen=True)
class Family:
    """A model or an enrichment, with each table that stores its rows."""

    name: str
    home: Relation
    """Its working copy, or the enriched table."""
    model: ModelEntry | None
    lineage: TableLineage
    tables: tuple[Relation, ...]
    required: Mapping[str, ColumnType]
    """The columns that a constraint keeps from being NULL."""
    is_stateful: bool
    """Whether a build goes on from its stored rows."""

    @property
    def cannot_be_blanked(self) -> set[str]:
        return {name for name, kind in self.required.items() if kind != "text"}


def noting_failure(left: list[str], what: object) -> AbstractContextManager[None]:
    """What goes wrong with one table must not keep the rows in all others."""
    return contained(lambda error: left.append(_NOT_CLEARED.format(what, error)))


@dataclass
class Copies:
    db: Session
    lineage: ForwardLineage
    state: State
    _homes: Mapping[Relation, ModelEntry | None]
    """Each working copy with its model, and each enriched table."""
    families: list[Family] = field(default_factory=list)
    """Parents come before their children."""

    @classmethod
    def find(cls, forward: ForwardLineage) -> "Copies":
        db, enrichments = forward.models.db, forward.models.project.enrichments
        homes = {**{Relation(ENRICHED, name): None for name in enrichments}, **forward.models.stored}
        copies = cls(db, forward, State.of(db, {home.database for home in homes}), homes)
        for home, lineage in forward.reached(homes).items():
            if (model := homes[home]) or lineage.has_values:
                name, tables = model.name if model else str(home), copies._tables(home)
                is_stateful = bool(model and forward.models.is_stateful(model))
                copies.families.append(
                    Family(name, home, model, lineage, tables, db.required_columns(home), is_stateful)
                )
        return copies

    @property
    def followed(self) -> set[Relation]:
        """The tables of which lineage knows what they have of the raw table, if only that it is nothing.

        It does not know that of a Python model, nor of a version that an earlier form of its model built.
        """
        reached, entries = {family.home for family in self.families}, self.lineage.models.entries.values()
        found = {entry.table for entry in entries if entry.table and entry.kind == "source"}
        for home, model in self._homes.items():
            if home in reached or not model or model.kind == "seed" or model.sql_text:
                own = {table: self.version_in(table) for table in self._tables(home)}
                codes = [version.code for table, version in own.items() if version and table.schema != VERSION_SCHEMA]
                for table, version in own.items():
                    if home in reached or not version or version.code in codes:
                        found |= {table, *self.state.shared_storage.get(table, ())}
        return found

    def version_in(self, table: Relation) -> Version | None:
        """The version that is kept as that table, or that the address or working copy holds."""
        kept = (version for version in self.state.ledger.versions.values() if version.rows == table)
        return self.state.ledger.version_for(table) or next(kept, None)

    def _tables(self, home: Relation) -> tuple[Relation, ...]:
        ledger, model = self.state.ledger, self._homes[home]
        addresses = (at for at, entry in ledger.addresses.items() if model and entry.node_id == model.node_id)
        places = list(dict.fromkeys([home, *addresses]))
        kept = [v.rows for v in ledger.versions.values() if v.rows and Relation.parse(v.name) in places]
        return (*kept, *filter(self.state.is_table, places))

    def clear(self, cleanings: Mapping[Relation, Cleaning], left: list[str]) -> None:
        db, state = self.db, self.state

        enriched = [table for table in cleanings if table.schema == ENRICHED]
        emptied = enriched if db.capabilities.separate_landing else []  # The next build fills them from the cache.

        def mark_answers_changed() -> None:
            for table in emptied:
                db.landing.execute(f"delete from {db.landing.name(table)}")
            for table in enriched:
                mark_changed(db, table, tick(db))

        apply(db, state, Plan(prune=True))  # What a kill has left may have the rows too.
        state.checksums.refresh(db)
        edits: dict[Relation, Edit] = {t: partial(each.apply, db) for t, each in cleanings.items() if t not in emptied}
        plan = plan_clearing(state, edits)
        errors = apply(db, state, plan, with_intent=mark_answers_changed).errors
        left += [_NOT_CLEARED.format(table, error) for table, error in errors.items()]

    def to_clear(self, cleanings: Mapping[Relation, Cleaning]) -> dict[Relation, int]:
        """How many rows each table loses, if any. Storage that versions share counts for the first of them."""
        counts, seen = {}, set[Relation]()
        for table, cleaning in cleanings.items():
            storage = self.storage(table) - seen
            seen |= storage
            counts[table] = sum(cleaning.count(self.db, each) for each in storage)
        return {table: count for table, count in counts.items() if count}

    def storage(self, table: Relation) -> set[Relation]:
        """The tables that hold its rows. Those of a version may hold other versions' too."""
        return self.state.shared_storage.get(table) or {table}

    def drop_old_version(self, table: Relation) -> list[int] | None:
        """Gives the publications that go with it. None, and nothing is dropped, if its rows are still needed."""
        ledger = self.state.ledger
        version = next((version for version in ledger.versions.values() if version.rows == table), None)
        if not version or version.baseline_of or version.origin == "set aside":
            return None
        if any(entry.version_id == version.id for entry in ledger.addresses.values()):
            return None
        gone = [each.id for each in ledger.publications if version.id in each.version_ids.values()]
        unshare_versions(self.db, self.state, [table])
        apply(self.db, self.state, Plan(discard_versions=[version.id], discard_publications=gone, prune=True))
        self.state.checksums.refresh(self.db)
        return gone


def plan_clearing(state: State, edits: Mapping[Relation, Edit]) -> Plan:
    """Versions are edited, and the tables that hold them get them again. So a build finishes what a kill cuts off.

    `edits` has parents before their children. A table that was changed by hand is edited as it stands.
    """
    ledger, checksums = state.ledger, state.checksums
    plan = Plan(edit=dict(reversed([*edits.items()])))  # A foreign key holds on to its parent.
    for table in (table for table in edits if checksums.is_intact(table) or checksums.is_open(table)):
        if version := ledger.at(table):
            plan.publish[table] = Promotion(ledger.addresses[table], version)
        elif ledger.baseline(table):
            plan.restore.append(table)
    return plan
