"""What following rows takes in either direction."""

from collections.abc import Iterable
from contextlib import ExitStack

from sqlglot import exp

from rowcall.config.project import Project
from rowcall.core.relation import Relation
from rowcall.lineage.models import Models
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.block import Blocks
from rowcall.lineage.trace.chance import Chance, Kind
from rowcall.lineage.trace.graph import Graph
from rowcall.lineage.trace.row_sets import Rows, Scratch
from rowcall.lineage.tree import definitions
from rowcall.warehouse.interface import Session


class Tracer:
    """Its scratch tables last as long as the stack."""

    def __init__(self, db: Session, project: Project, stack: ExitStack) -> None:
        self.db, self.graph, self.scratch = db, Graph(Models(db, project)), Scratch(db, stack)
        self.blocks, self.chance = Blocks(self.graph), Chance(self.graph)
        self._kinds: dict[Relation, dict[str, set[Kind]]] = {}

    def rows_of(self, table: Relation) -> Rows:
        return self.scratch.describe(self.graph.sql(table))

    def chance_in(self, table: Relation) -> dict[str, set[Kind]]:
        """Gives each column of a model's SQL with the kinds of chance that its values rest on."""
        if table not in self._kinds:
            query, behind = self.graph.query(table), self.chance.behind
            self._kinds[table] = {
                name.lower(): {cause.kind for at, value in definitions(query, name) for cause in behind(value, at)}
                for name in query.named_selects
            }
        return self._kinds[table]

    def comparable(self, table: Relation, stored: Rows, *allowed: Kind) -> tuple[str, ...]:
        """Gives the columns by which a model's stored rows are matched with those that its SQL gives."""
        kinds = self.chance_in(table)
        shared = (name for name, column in stored.columns.items() if name in kinds and column.is_comparable)
        return tuple(name for name in shared if kinds[name] <= {"sum", *allowed})

    def sums_in(self, table: Relation) -> list[str]:
        """Gives the columns of a model that are computed from a sum, or the like."""
        return [name for name, kinds in self.chance_in(table).items() if "sum" in kinds]

    def sums(self, values: Iterable[tuple[str, exp.Expr]], select: exp.Select) -> set[str]:
        """Gives the names of those values that are computed from a sum, or the like."""
        return {name for name, value in values if any(c.kind == "sum" for c in self.chance.behind(value, select))}

    def tie(self, window: exp.Expr, table: Relation) -> Unreadable:
        return Unreadable(
            f"rows tie in the order of {self.graph.written(window, table)}, so any of them may come first"
        )
