"""The tables and models that a trace passes, and the query of each.

Each goes by its working copy. An ephemeral model has none, and goes by a Relation without a schema.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from sqlglot import exp

from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.builds import NodeState, build_start_before, read_nodes
from rowcall.ledger.state import utc_now
from rowcall.lineage.models import Models
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.normal_form import STANDS_FOR, normal_form
from rowcall.lineage.tree import EPHEMERAL, relation_of
from rowcall.lineage.written import as_written


@dataclass
class Graph:
    models: Models
    _queries: dict[Relation, exp.Subquery] = field(default_factory=dict)

    @cached_property
    def entries(self) -> dict[Relation, ModelEntry]:
        ephemeral = (model for model in self.models.entries.values() if model.materialized == "ephemeral")
        return self.models.stored | {Relation("", model.name.lower()): model for model in ephemeral}

    @property
    def enriched(self) -> list[Relation]:
        return [Relation(ENRICHED, name) for name in self.models.project.enrichments]

    @cached_property
    def states(self) -> dict[str, NodeState]:
        return read_nodes(self.models.db)

    @cached_property
    def of_node(self) -> dict[str, Relation]:
        """The table of each source and model, by dbt's id."""
        stored = {entry.node_id: entry.table for entry in self.models.entries.values() if entry.table}
        return stored | {model.node_id: table for table, model in self.entries.items()}

    def name(self, table: Relation) -> str:
        return self.entries[table].name if table in self.entries else str(table)

    def is_made_by_sql(self, table: Relation) -> bool:
        """Whether it is a model, a snapshot or an enriched table, and so not where rows begin."""
        return self.entries[table].kind != "seed" if table in self.entries else self.models.is_enriched(table)

    def is_live(self, table: Relation) -> bool:
        """Whether it stores no rows, and always has what its SQL gives."""
        return table in self.entries and self.entries[table].materialized in ("view", "ephemeral")

    def is_built(self, table: Relation) -> bool:
        if not table.schema:
            return bool(self.entries[table].sql_text)
        return bool(self.models.db.columns(table))

    def is_of_today(self, table: Relation) -> bool:
        """Whether its last build began on the day that `current_date` now gives."""
        db, state = self.models.db, self.states.get(self.entries[table].node_id) if table in self.entries else None
        if not (state and state.built_at and (started_at := build_start_before(db, state.built_at))):
            return False
        age = (utc_now() - started_at) // timedelta(microseconds=1)
        then = db.add_microseconds(db.cast("current_timestamp", "timestamp"), str(-age))
        return bool(db.value(f"select {db.cast(then, 'date')} = current_date"))

    def sql(self, table: Relation) -> str:
        """Gives what follows FROM to read its rows."""
        return self.models.db.name(table) if table.schema else f"(\n{self.entries[table].sql_text}\n)"

    def inputs(self, table: Relation) -> set[Relation]:
        """Gives its parents, the tables that it reads through ephemeral ones, and those that it does not declare."""
        return (self.parents(table) | (self.models.inputs(table) if table.schema else set())) - {table}

    def parents(self, table: Relation) -> set[Relation]:
        ids = self.entries[table].parent_ids if table in self.entries else ()
        return {self.of_node[id] for id in ids if id in self.of_node}

    def upstream(self, tables: Collection[Relation]) -> list[Relation]:
        """Gives these and all that they rest on, each after its inputs."""
        seen: set[Relation] = set()

        def visit(table: Relation) -> Iterator[Relation]:
            if table not in seen:
                seen.add(table)
                for parent in sorted(self.inputs(table)):
                    yield from visit(parent)
                yield table

        return [each for table in tables for each in visit(table)]

    def table_of(self, source: exp.Expr) -> Relation | None:
        """Gives the table or the ephemeral model that a source in a FROM clause is."""
        cte = source.meta.get("cte") or ""
        model = Relation("", cte.removeprefix(EPHEMERAL))
        is_model = cte.startswith(EPHEMERAL) and model in self.entries and self.is_built(model)
        return model if is_model else relation_of(source)

    def tables_in(self, node: exp.Expr) -> list[Relation]:
        """Gives each table and ephemeral model as often as the SQL reads it."""
        return list(filter(None, map(self.table_of, node.walk(prune=lambda each: bool(self.table_of(each))))))

    def query(self, table: Relation) -> exp.Subquery:
        """Gives its SQL in normal form. It raises Unreadable."""
        if table not in self._queries:
            self._queries[table] = normal_form(self._resolved(table), self.models.db.dialect)
        return self._queries[table]

    def _resolved(self, table: Relation) -> exp.Query:
        if table not in self.entries:  # An enriched table has a row for each input, and no SQL gives its answers.
            asked = self.models.query(table)
            identity = [output.copy() for output in asked.selects if isinstance(output.unalias(), exp.Column)]
            return exp.Select(expressions=identity, from_=asked.args["from_"].copy(), distinct=exp.Distinct())
        model = self.entries[table]
        state = self.states.get(model.node_id)
        is_another_view = state and state.status == "failed" and model.materialized == "view"
        if is_another_view or (state and not state.is_good and not model.sql_text):
            raise Unreadable("its present SQL has not been built")
        if not model.sql_text:
            raise Unreadable("it is a Python model, or dbt cannot compile its SQL by itself")
        query = self.models.query(model).copy()
        for source in query.find_all(exp.Subquery):
            if (
                not table.schema and self.table_of(source) == table
            ):  # It was compiled as a CTE of a query that reads it.
                del source.meta["cte"]
        if any(self.models.homes.get(each) == table for each in self.tables_in(query)):
            raise Unreadable("it reads its own earlier rows")
        return query

    def written(self, clause: exp.Expr, table: Relation) -> str:
        """Quotes a filter, a join or another part of a model's SQL."""

        def name_of(source: exp.Table) -> str:
            return self.name(found) if (found := relation_of(source)) else source.name

        sql = (self.entries[table].sql_text if table in self.entries else "") or ""
        return clause.meta.get(STANDS_FOR) or as_written(clause, sql, self.models.db.dialect, name_of)
