"""Follows the rows of one raw table forwards through the models' SQL, to tell what each stored table has of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from rowcall.config.project import Project
from rowcall.core.names import ROW_ID, SYSTEM_COLUMNS
from rowcall.core.relation import Relation
from rowcall.lineage.models import Models
from rowcall.lineage.reading import SURPRISES, Unreadable
from rowcall.lineage.rows import RowPath, TableLineage
from rowcall.lineage.select import SelectLineage
from rowcall.lineage.tree import branches, definitions, reads_unnamed_columns, relation_of
from rowcall.raw.history import stored_history
from rowcall.warehouse.interface import Session


def followed_columns(columns: Collection[str]) -> list[str]:
    """When and from where a row was loaded says nothing of a person, and does not tell it from later rows."""
    return [name for name in columns if name == ROW_ID or name not in SYSTEM_COLUMNS]


def raw_path(columns: Collection[str]) -> RowPath:
    """A raw row as it is."""
    return RowPath({name: exp.column(name, quoted=True) for name in columns}, frozenset(columns))


@dataclass
class ForwardLineage:
    models: Models
    keys: Sequence[Sequence[str]]
    """The sets of the raw table's columns by which its rows are erased."""
    _known: dict[Relation, TableLineage | None]

    @classmethod
    def of(
        cls,
        db: Session,
        project: Project,
        table: Relation,
        columns: Collection[str],
        keys: Sequence[Sequence[str]] = (),
    ) -> "ForwardLineage":
        """Follows these columns of a raw table, and of its history."""
        origins = dict.fromkeys(filter(None, [table, stored_history(db.landing, table)]), columns)
        return cls(Models(db, project, origins), keys, dict.fromkeys(origins, TableLineage((raw_path(columns),))))

    @property
    def origins(self) -> set[Relation]:
        """The raw table, and its history."""
        return set(self.models.raw_tables)

    def at(self, relation: Relation) -> TableLineage | None:
        """What a raw table, a working copy or an enriched table has of the rows. None if it is not made from them."""
        if relation not in self._known:
            self._known[relation] = None  # For a model that reads itself.
            lineage = self._read(relation)
            del self._known[relation]
            self._known[relation] = lineage
        return self._known[relation]

    def reached(self, relations: Collection[Relation]) -> dict[Relation, TableLineage]:
        """Those that are made from the raw table, parents before their children."""
        for relation in relations:
            self.at(relation)
        return {relation: lineage for relation, lineage in self._known.items() if lineage and relation in relations}

    def _read(self, relation: Relation) -> TableLineage | None:
        if not (reached := {table for table in sorted(self.models.inputs(relation)) if self.at(table)}):
            return None
        lineage = self._follow(relation, reached)
        if lineage and lineage.is_unknown and not any(each.has_values for each in filter(None, map(self.at, reached))):
            return TableLineage(totals=frozenset(self.models.db.columns(relation)))
        return lineage

    def _follow(self, relation: Relation, reached: set[Relation]) -> TableLineage | None:
        """`reached` are those of its inputs that are made from the raw table."""
        if relation in self.models.stored:
            exactly, vaguely = self.models.named_by(relation)
            if reached - exactly or reached & vaguely:  # A macro may have written that table's values into its SQL.
                return TableLineage(is_unknown=True)
        try:
            query = self.models.query(relation)
            if not any(map(reads_unnamed_columns, query.walk())):
                return self._of_source(query)
        except (Unreadable, *SURPRISES):
            pass
        return TableLineage(is_unknown=True)

    def _of_table(self, table: exp.Expr) -> TableLineage | None:
        relation = relation_of(table)
        return self.at(self.models.homes.get(relation, relation)) if relation else None

    def _reads_raw_table(self, source: exp.Expr) -> bool:
        return any(map(self._of_table, source.find_all(exp.Table)))

    def _of_source(self, source: exp.Expr) -> TableLineage | None:
        if not self._reads_raw_table(source):
            return None
        if relation_of(source) and not source.args.get("pivots"):
            return self._of_table(source)
        selects = branches(source)
        if not selects or any(select.args.get("with_") for select in selects):  # A pivot, a function or a recursion.
            return TableLineage(is_unknown=True)
        outputs: list[dict[str, exp.Expr]] = [{} for _ in selects]
        places = {id(select): place for place, select in enumerate(selects)}
        for name in dict.fromkeys(name for select in selects for name in select.named_selects):
            for select, meaning in definitions(source, name):
                outputs[places[id(select)]][name.lower()] = meaning
        lineages = [
            SelectLineage(select, self.keys, self._of_source).project(own)
            if self._reads_raw_table(select)
            else TableLineage()
            for select, own in zip(selects, outputs, strict=True)
        ]
        return TableLineage(
            tuple(path for place in range(len(selects)) for path in self._in_union(place, outputs, lineages)),
            frozenset(name for lineage in lineages for name in lineage.mixed),
            frozenset(name for lineage in lineages for name in lineage.totals),
            any(lineage.is_joined for lineage in lineages),
            any(lineage.is_unknown for lineage in lineages),
        )

    def _in_union(
        self, place: int, outputs: Sequence[Mapping[str, exp.Expr]], lineages: Sequence[TableLineage]
    ) -> Iterator[RowPath]:
        """The paths of one branch, each with what tells its rows from those of the others."""
        others = [at for at in range(len(lineages)) if at != place]
        marks = {
            name: value
            for name, value in outputs[place].items()
            if isinstance(value, exp.Literal)
            and all(isinstance(outputs[at].get(name), exp.Literal) and outputs[at][name] != value for at in others)
        }
        for path in lineages[place].paths:
            shared = None if marks else self._in_each(path, [lineages[at] for at in others])
            yield shared or replace(path, marks=(*path.marks, marks)) if others else path

    def _in_each(self, path: RowPath, branches: Sequence[TableLineage]) -> RowPath | None:
        """The path, less the values that differ, if the other branches of a union have its rows under the same key.

        A history and a snapshot of one table are such branches.
        """
        for branch in branches:
            shared = (
                replace(path, values={n: value for n, value in path.values.items() if other.values.get(n) == value})
                for other in branch.paths
                if not (other.is_optional or other.marks)
            )
            if not (found := next((each for each in shared if each.identifiers(self.keys)), None)):
                return None
            path = found
        return path
