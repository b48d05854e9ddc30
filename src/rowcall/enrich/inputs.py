"""The tables that an enrichment reads, and whether they may be read now."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import reach
from rowcall.ledger.builds import NodeState, read_nodes
from rowcall.ledger.tables import TableState, read_tables
from rowcall.warehouse.interface import Session


class NotReady(Exception):
    """A table cannot be read yet, which is no fault. The message says what it waits for."""


@dataclass(frozen=True)
class InputTable:
    name: str
    """As rowcall.yml has it."""
    relation: Relation
    changed_at: datetime | None
    """None if Rowcall does not see every change of it."""


@dataclass
class Inputs:
    """Only good while `db` holds its lock."""

    db: Session
    project: Project

    @cached_property
    def tables(self) -> dict[Relation, TableState]:
        return read_tables(self.db)

    @cached_property
    def _nodes(self) -> dict[str, NodeState]:
        stored = (n for n in read_nodes(self.db).values() if n.node_id.startswith(("model.", "seed.", "snapshot.")))
        return {node.name: node for node in stored}

    def of(self, name: str) -> dict[str, InputTable]:
        """Gives an enrichment's input, overrides and labels, by their names. Raises NotReady."""
        tables = self.project.enrichments[name].tables
        for table in tables:
            if name in reach(self._answers_under([table]), self.upstream_enrichments):
                raise RowcallError(f"Its input {table} depends on its own answers. Choose an input that does not.")
        return {table: self._raw_table(table) if "." in table else self._model(table) for table in tables}

    def upstream_enrichments(self, name: str) -> set[str]:
        """Those whose answers its tables read."""
        return self._answers_under(self.project.enrichments[name].tables)

    def _answers_under(self, names: list[str]) -> set[str]:
        sources = (table for name in names if name in self._nodes for table in self._nodes[name].sources)
        return {table.name for table in sources if table.schema == ENRICHED} & self.project.enrichments.keys()

    def _model(self, name: str) -> InputTable:
        node = self._nodes.get(name)
        if not node and self._nodes:
            raise RowcallError(f"the last build knew no model {name} that is a table or a view. Check it, and build.")
        if not node or not node.relation or not node.built_at:
            raise NotReady(f"{name} has not been built yet")
        # A view shows new rows at once, before any test has seen them.
        changes = (self.tables[table].changed_at for table in node.sources if table in self.tables)
        if node.status == "due" or any((time or node.built_at) > node.built_at for time in changes):
            raise NotReady(f"{name} is due to be built and tested")
        if not node.is_sound:
            raise NotReady(f"{name} has not passed its checks")
        return InputTable(name, Relation.parse(node.relation), node.built_at)

    def _raw_table(self, name: str) -> InputTable:
        table, sources = Relation(*name.lower().split(".")), self.project.sources
        if self.db.landing.columns(table) or self.db.columns(table):
            state = self.tables.get(table)
            is_ours = state and state.source in sources and sources[state.source].is_loaded_by_rowcall
            return InputTable(name, table, state.changed_at if state and is_ours else None)
        if not any(table.schema.startswith(self.project.raw_schemas(source)) for source in sources):
            raise RowcallError(f"no source loads {name}. Check its name.")
        raise NotReady(f"{name} has not been loaded yet")
