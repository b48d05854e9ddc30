"""Gives the names in a node's own code the meaning that they have under plain dbt.

An ancestor's name means its new rows, and a look-up in the catalog finds each model once.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rowcall.core.relation import Relation
from rowcall.dbt_project.catalog_views import as_under_plain_dbt, can_be_rewritten
from rowcall.dbt_project.graph import Node
from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.sql_names import replaced
from rowcall.dbt_project.statements import Reference, Statement


@dataclass(frozen=True)
class PlainNames:
    """The names as one part of one node sees them."""

    relocation: Relocation
    id: str
    is_hook: bool
    is_relocated: bool
    """Unless it is, dbt works on the addresses, as the hooks of a run do."""
    existing: Collection[Relation]
    written: Collection[Relation]
    """What the node's own code has written so far."""
    in_full: Callable[[Reference], Relation]

    @cached_property
    def standing_in(self) -> dict[Relation, Node]:
        """The nodes whose working copies this code reads in place of their addresses, by dbt's names for them."""
        if not self.is_relocated:
            return {}
        nodes = dict(self.relocation.moved_ancestors(self.id))
        own = self.relocation.graph.nodes.get(self.id)
        # The last good rows of a table that is not known to read itself are those that were published.
        if own and own.home and own.relation != own.home and (own.is_stateful or self.is_hook):
            nodes[own.home] = own
        return nodes

    def meant_by(self, relation: Relation, *, may_be_missing: bool = False) -> Relation | None:
        """Gives the relation that this code gets for a name, if that is another one."""
        graph, home = self.relocation.graph, self.relocation.home_of(relation)
        if node := self.standing_in.get(relation):
            return node.relation
        if home == relation or home in self.standing_in or not self.is_relocated or self.id not in graph.nodes:
            return None
        # Any other name in a working schema, as `{{ this.schema }}.other` gives, means the schema that it stands for.
        if relation not in graph.built and (relation in self.existing or home in self.written):
            return None  # The project's own code has made it there.
        return home if may_be_missing or home in self.existing else None

    def with_qualified_names(self, sql: str) -> str:
        """Replaces the names that have a schema. It needs no parser, so it works on any statement."""

        def name_of(relation: Relation) -> str | None:
            meant = self.meant_by(relation)
            return self.relocation.sql_name(meant) if meant else None

        return self.relocation.names.with_relations(sql, name_of)

    def rewritten(self, statement: Statement) -> str:
        """Replaces names without a schema, the catalog's views, and schemas in texts."""
        relocation, standing_in, changes = self.relocation, self.standing_in, []
        for reference in (*statement.reads, *statement.writes):
            relation = self.in_full(reference)
            # A write to a model must pass the gate, whoever makes it.
            written = relocation.at_home.get(relation) if reference in statement.writes and self.is_relocated else None
            if (node := written or standing_in.get(relation)) and node.relation:
                changes.append((reference.start, reference.end, relocation.sql_name(node.relation)))
        views = [reference for reference in statement.catalog_reads if can_be_rewritten(reference)]
        shown = {n.relation: relocation.spelling(home.schema) for home, n in standing_in.items() if n.relation}
        hidden = {*standing_in, *(at for at, node in relocation.graph.addresses.items() if at != node.home)}
        rewritten = (
            as_under_plain_dbt(statement.sql, view, shown, hidden, star_replace=relocation.names.star_replace)
            for view in views
        )
        marks = {f"rowcall__catalog_{place}": each for place, each in enumerate(rewritten)}  # Their texts must stay.
        sql = replaced(statement.sql, [*changes, *((start, end, mark) for mark, (start, end, _) in marks.items())])
        if len(views) == len(statement.catalog_reads):
            sql = relocation.names.with_schemas_in_texts(sql, relocation.schemas)
        return re.sub(r"rowcall__catalog_\d+", lambda mark: marks[mark[0]][2], sql) if marks else sql

    def listing(self, schema: str, list_in: Callable[[str], Any]) -> list[Any]:
        """Lists a schema as dbt's relations, with the ancestors' working copies in place of their addresses."""
        relocation = self.relocation
        schema = relocation.schemas.get(schema.lower(), schema)
        standing_in = {home: node.relation for home, node in self.standing_in.items() if node.relation}
        copies = {copy for home, copy in standing_in.items() if home.schema == schema.lower()}
        found = [each for each in list_in(schema) if relocation.names.relation(*path_of(each)) not in standing_in]
        for aside in {copy.schema for copy in copies}:
            listed = list_in(relocation.spelling(aside))
            found += [each for each in listed if relocation.names.relation(*path_of(each)) in copies]
        return found


def path_of(relation: Any) -> tuple[str | None, str, str]:
    """Takes one of dbt's relations."""
    return relation.database, relation.schema or "", relation.identifier or ""
