"""The stored tables that a raw table has reached, and how rows leave them without upsetting the gate."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import ENRICHED
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.operations.erase.reach import Reach
from rowcall.operations.erase.trails import Trails
from rowcall.transform.seals import Seals
from rowcall.transform.versions import Versions, placement
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Placement, Relation, Session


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
        return db.value(f"select count(*) from {db.name(table)} where {_any(conditions)}") if conditions else 0

    def apply(self, db: Session, table: Relation) -> None:
        if self.deletes:
            db.execute(f"delete from {db.name(table)} where {_any(self.deletes)}")
        for condition, nulls in self._updates(db, table):
            db.execute(f"update {db.name(table)} set {nulls} where {condition}")

    def _updates(self, db: Session, table: Relation) -> Iterator[tuple[str, str]]:
        for condition, names in self.blanks:
            blank = {db.column(table, name): "null" for name in sorted(names) if name not in self.required}
            blank |= {db.column(table, name): "''" for name in sorted(names) if self.required.get(name) == "text"}
            if blank:
                is_filled = _any([f"{column} is distinct from {value}" for column, value in blank.items()])
                yield f"({condition}) and ({is_filled})", ", ".join(f"{c} = {value}" for c, value in blank.items())


def _any(conditions: list[str]) -> str:
    return " or ".join(f"({condition})" for condition in conditions)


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
    def has_history(self) -> bool:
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

    def __init__(
        self, db: Session, project: Project, models: Mapping[str, ModelEntry], trails: Trails, *, may_write: bool = True
    ) -> None:
        """Versions that share their storage are first parted, unless it only looks."""
        self.db, self.trails = db, trails
        homes: dict[Relation, ModelEntry | None] = {Relation(ENRICHED, name): None for name in project.enrichments}
        homes |= {model.table: model for model in models.values() if model.table and model.kind != "source"}
        self.seals = Seals(db, {home.database for home in homes})
        self.versions = Versions(db, self.seals, {})
        if may_write:
            self.versions.make_whole()
        self.owned = {table for home, model in homes.items() for table in self._tables(home, model)}
        self.owned |= {model.table for model in models.values() if model.table}
        """The tables of all sources, models and enrichments, reached or not."""
        graph = {home: trails.inputs(home) - {home} if model else set() for home, model in homes.items()}
        self.families = [
            Family(
                model.name if model else str(home),
                home,
                model,
                reach,
                self._tables(home, model),
                db.required_columns(home),
            )
            for home in TopologicalSorter(graph).static_order()
            if home in homes and (reach := trails.of(home))
            for model in [homes[home]]
        ]

    def _tables(self, home: Relation, model: ModelEntry | None) -> tuple[Relation, ...]:
        catalog, versions = self.seals.catalog, self.versions
        addresses = (at for at, entry in versions.addresses.items() if model and entry.node_id == model.node_id)
        places = list(dict.fromkeys([home, *addresses]))
        kept = [v.rows for v in versions.versions.values() if v.rows and Relation.parse(v.name) in places]
        return (*kept, *(table for table in places if table in catalog and not catalog[table].is_view))

    def clear(self, cleanings: Mapping[Relation, Cleaning], left: list[str]) -> None:
        """Versions are changed, and then copied as in any publication. So a build finishes what a kill cuts off."""
        db, seals, versions = self.db, self.seals, self.versions
        kept = {version.rows: version for version in versions.versions.values() if version.rows}
        sealed = [table for table in cleanings if seals.is_intact(table) or seals.is_open(table)]
        copied = {table: version for table in sealed if (version := versions.at(table) or versions.baseline(table))}
        seals.open(copied, is_outdated=True)
        for table in reversed(list(cleanings)):  # A foreign key holds on to its parent.
            if table in copied:
                continue
            progress.say(f"Clearing {table}")
            with noting_failure(left, table):
                if table not in kept:
                    if table.schema == ENRICHED:
                        mark_changed(db, table, tick(db))
                    cleanings[table].apply(db, table)
                    continue
                with db.transaction():
                    cleanings[table].apply(db, table)
                    self._restamp(kept[table].id, table)
        placements = [placement(table, version) for table, version in copied.items()]
        _place(partial(db.publish, together=False), [each for each in placements if versions.at(each.target)], left)
        _place(db.restore, [each for each in placements if not versions.at(each.target)], left)
        seals.refresh()
        seals.close(table for table, version in copied.items() if versions.is_held_by(table, version))

    def _restamp(self, id: int, table: Relation) -> None:
        versions, (count, stamp) = self.versions, self.db.stamp(self.db.name(table))
        version = versions.versions[id] = replace(versions.versions[id], stamp=stamp, row_count=count)
        versions.addresses |= {at: e.holding(version) for at, e in versions.addresses.items() if e.version_id == id}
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
        versions.save()
        self.db.ddl(f"drop table {self.db.name(table)}")
        return gone
