"""The stored tables that a raw table has reached, and how rows leave them without upsetting the gate."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import ENRICHED, VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.publications import Version
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.operations.erase.reach import Reach
from rowcall.operations.erase.trails import Trails
from rowcall.transform.seals import Seals
from rowcall.transform.versions import Versions, placement
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Placement, Session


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
    reach: Reach
    tables: tuple[Relation, ...]
    required: Mapping[str, ColumnType]
    """The columns that a constraint keeps from being NULL."""

    @property
    def cannot_be_blanked(self) -> set[str]:
        return {name for name, kind in self.required.items() if kind != "text"}

    @property
    def is_stateful(self) -> bool:
        return bool(self.model and self.model.materialized not in ("table", "view", "external"))


@contextmanager
def noting_failure(left: list[str], what: object) -> Iterator[None]:
    """What goes wrong with one table must not keep the rows in all others."""
    try:
        yield
    except (TransientError, WarehouseDamaged):
        raise
    except RowcallError as error:
        left.append(f"{what} could not be cleared. {error}")


def _place(put: Callable[[list[Placement]], None], placements: list[Placement], left: list[str]) -> None:
    failures: list[str] = []
    if placements:
        with noting_failure(failures, placements[0].target):
            put(placements)
    if len(placements) == 1:
        left += failures
    elif failures:
        for each in placements:
            _place(put, [each], left)


class Copies:
    """`families` has parents before their children."""

    def __init__(self, db: Session, project: Project, models: Mapping[str, ModelEntry], trails: Trails) -> None:
        self.db, self.trails = db, trails
        self._homes: dict[Relation, ModelEntry | None] = {Relation(ENRICHED, n): None for n in project.enrichments}
        self._homes |= {model.table: model for model in models.values() if model.table and model.kind != "source"}
        self._sources = {model.table for model in models.values() if model.table and model.kind == "source"}
        self.seals = Seals(db, {home.database for home in self._homes})
        self.versions = Versions(db, self.seals, {})
        self.families = [
            Family(
                model.name if model else str(home), home, model, reach, self._tables(home), db.required_columns(home)
            )
            for home, reach in trails.reached(self._homes).items()
            if (model := self._homes[home]) or reach.has_values
        ]

    @property
    def followed(self) -> set[Relation]:
        """The tables of which lineage knows what they have of the raw table, if only that it is nothing.

        It does not know that of a Python model, nor of a version that an earlier form of its model built.
        """
        reached, found = {family.home for family in self.families}, set(self._sources)
        for home, model in self._homes.items():
            if home in reached or not model or model.kind == "seed" or model.sql_text:
                own = {table: self.version_in(table) for table in self._tables(home)}
                codes = [version.code for table, version in own.items() if version and table.schema != VERSION_SCHEMA]
                for table, version in own.items():
                    if home in reached or not version or version.code in codes:
                        found |= {table, *self.versions.parts.get(table, ())}
        return found

    def version_in(self, table: Relation) -> Version | None:
        """The version that is kept as that table, or that the address or working copy holds."""
        kept = (version for version in self.versions.versions.values() if version.rows == table)
        return self.versions.at(table) or self.versions.baseline(table) or next(kept, None)

    def part_versions(self, tables: Collection[Relation]) -> bool:
        """Gives the versions that share storage with these a table each, so that one can go alone. False if none do."""
        parts = self.versions.parts
        if shared := [version for version, storage in parts.items() if not {version, *storage}.isdisjoint(tables)]:
            self.versions.make_whole(shared)
        return bool(shared)

    def _tables(self, home: Relation) -> tuple[Relation, ...]:
        catalog, versions, model = self.seals.catalog, self.versions, self._homes[home]
        addresses = (at for at, entry in versions.addresses.items() if model and entry.node_id == model.node_id)
        places = list(dict.fromkeys([home, *addresses]))
        kept = [v.rows for v in versions.versions.values() if v.rows and Relation.parse(v.name) in places]
        return (*kept, *(table for table in places if table in catalog and not catalog[table].is_view))

    def clear(self, cleanings: Mapping[Relation, Cleaning], left: list[str]) -> None:
        """Versions are changed first, and then the tables that hold them. So a build finishes what a kill cuts off."""
        db, seals, versions = self.db, self.seals, self.versions
        versions.drop_unused()
        seals.refresh()
        kept, edited = {version.rows for version in versions.versions.values()}, set[Relation]()
        sealed = [table for table in cleanings if seals.is_intact(table) or seals.is_open(table)]
        copied = [table for table in sealed if versions.at(table) or versions.baseline(table)]
        # Without policies, a table that equals its version does so again after the same change.
        alike = [table for table in copied if db.capabilities.exact_copies and self._equals_its_version(table)]
        seals.open(copied, is_outdated=True)
        for table in reversed(list(cleanings)):  # A foreign key holds on to its parent.
            if table in copied or table in edited:
                continue
            progress.say(f"Clearing {table}")
            with noting_failure(left, table):
                if table in kept:
                    with db.transaction():
                        self._restamp(checksums := db.edit_version(table, partial(cleanings[table].apply, db)))
                    edited |= checksums.keys()
                    continue
                if table.schema == ENRICHED:
                    mark_changed(db, table, tick(db))
                cleanings[table].apply(db, table)
        holding = {table: version for table in copied if (version := self.version_in(table))}
        in_place = [t for t in reversed(alike) if holding[t].rows in edited and self._try_in_place(t, cleanings[t])]
        placements = [placement(table, version) for table, version in holding.items() if table not in in_place]
        _place(partial(db.publish, together=False), [each for each in placements if versions.at(each.target)], left)
        _place(db.restore, [each for each in placements if not versions.at(each.target)], left)
        seals.refresh()
        for table in (*edited, *in_place):
            if version := self.version_in(table):
                seals.know(table, version.row_count, version.checksum)
        seals.close(table for table, version in holding.items() if versions.is_held_by(table, version))

    def _equals_its_version(self, table: Relation) -> bool:
        version = self.version_in(table)
        return bool(version and self.seals.is_intact(table) and version.checksum == self.seals.checksum(table))

    def _try_in_place(self, table: Relation, cleaning: Cleaning) -> bool:
        """False if a constraint stands in the way."""
        failures: list[str] = []
        with noting_failure(failures, table), self.db.transaction():
            cleaning.apply(self.db, table)
        return not failures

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
        return self.versions.parts.get(table) or {table}

    def _restamp(self, checksums: Mapping[Relation, tuple[int, str]]) -> None:
        versions = self.versions
        for id, version in list(versions.versions.items()):
            if version.rows and version.rows in checksums:
                count, checksum = checksums[version.rows]
                versions.versions[id] = version = replace(version, checksum=checksum, row_count=count)
                versions.addresses |= {
                    a: e.holding(version) for a, e in versions.addresses.items() if e.version_id == id
                }
        versions.save()

    def drop_old_version(self, table: Relation) -> list[int] | None:
        """Gives the publications that go with it. None, and nothing is dropped, if its rows are still needed."""
        versions = self.versions
        version = next((version for version in versions.versions.values() if version.rows == table), None)
        if not version or version.baseline_of or version.origin == "set aside":
            return None
        if any(entry.version_id == version.id for entry in versions.addresses.values()):
            return None
        gone = [each.id for each in versions.publications if version.id in each.version_ids.values()]
        versions.publications = [each for each in versions.publications if each.id not in gone]
        self.part_versions([table])
        del versions.versions[version.id]
        versions.save()
        self.db.ddl(f"drop table {self.db.name(table)}")
        self.seals.refresh()
        return gone
