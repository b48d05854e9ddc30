"""Has dbt build each node as its working copy, with the rows that it would have at home.

It changes the parsed project, never a file.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from rowcall.core.names import LAYERS
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import QUOTED, Graph, Node
from rowcall.dbt_project.layout import STORAGE_SETTINGS
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.sql_names import SqlNames, with_schemas

if TYPE_CHECKING:
    from dbt.contracts.graph.manifest import Manifest

_LAST_PART = rf'({QUOTED}|[^."`]+)$'


class Relocation:
    def __init__(self, manifest: "Manifest", graph: Graph, names: SqlNames) -> None:
        self.manifest, self.graph, self.names = manifest, graph, names
        self.moved = [node for node in graph.nodes.values() if node.relation != node.home and not node.is_observed]
        self.schemas = {
            node.relation.schema: self._found(node).schema
            for node in self.moved
            if node.relation and node.relation.schema.startswith("rowcall_")
        }
        """What each schema of working copies stands for, as dbt spells it."""
        self.at_home = {node.home: node for node in self.moved if node.home and node.kind != "source"}
        self._homes = {node.relation: home for home, node in self.at_home.items()}
        self.moved_ancestors = cache(self._moved_ancestors)

    @classmethod
    def of(cls, dbt: DbtProject, graph: Graph, names: SqlNames) -> "Relocation":
        return cls(dbt.manifest, graph, names)

    def home_schema(self, node: Node) -> str:
        """SQL for the schema in which plain dbt builds the node."""
        return str(re.sub(rf"\.{_LAST_PART}", "", node.sql_name))

    def home_of(self, relation: Relation) -> Relation:
        """Gives what a name in a schema of working copies stands for. Any other name stands for itself."""
        home = replace(relation, schema=self.schemas.get(relation.schema, relation.schema).lower())
        return self._homes.get(relation, home)

    def spelling(self, schema: str) -> str:
        """Gives a schema's name as the warehouse stores it."""
        return self.names.unquoted(next((home for home in self.schemas.values() if home.lower() == schema), schema))

    def sql_name(self, relation: Relation) -> str:
        if node := self.graph.built.get(relation):
            return str(self._found(node).relation_name)
        if node := self.at_home.get(relation):
            return node.sql_name
        parts = relation.database or self.names.database, relation.schema, relation.name
        return ".".join(self.names.quoted(self.names.unquoted(part)) for part in parts)

    def address_name(self, node: Node) -> str:
        schema = self.names.quoted(self.spelling(node.addresses[0].schema))
        return schema + node.sql_name.removeprefix(self.home_schema(node))

    def at_addresses(self, sql: str) -> str:
        """Gives SQL on working copies as it is on what they are published as."""

        def address(relation: Relation) -> str | None:
            node = self.graph.built.get(relation)
            return self.address_name(node) if node and node.address and relation.schema in LAYERS else None

        return with_schemas(self.names.with_relations(sql, address), self.schemas)

    def without_sources(self, sql: str) -> str:
        """Gives the SQL with a plain name in place of each declared source that is a file or a query."""
        for node in self.graph.nodes.values():
            if node.kind == "source" and not node.is_named and node.sql_name:
                sql = sql.replace(node.sql_name, "declared.source")
        return sql

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for node in self.moved:
                self._move(node, stack)
            for node in self.graph.built.values():
                self._change_settings(node, stack)
            for node in self.graph.nodes.values():  # dbt must know to wait for what a source stands for.
                sources = (self.graph.nodes[id] for id in node.parents)
                if makers := [id for source in sources if source.kind == "source" for id in source.parents]:
                    waits = self._found(node).depends_on
                    stack.enter_context(patch.object(waits, "nodes", [*waits.nodes, *makers]))
            yield

    def _moved_ancestors(self, id: str) -> dict[Relation, Node]:
        """Gives those that are built apart from their readers, by dbt's names for them."""
        above = self.graph.upstream([id]) - {id} if id in self.graph.nodes else set()
        return {home: node for home, node in self.at_home.items() if node.id in above}

    def _found(self, node: Node) -> Any:
        return self.manifest.expect(node.id)

    def _move(self, node: Node, stack: ExitStack) -> None:
        assert node.relation
        found, schema = self._found(node), node.relation.schema
        # Quoted or not, it is then the name that Rowcall's own SQL finds.
        schema = self.names.unquoted(schema)
        start, name = self.home_schema(node), node.sql_name
        place = re.sub(_LAST_PART, lambda old: self.names.quoted(schema) if re.match(QUOTED, old[0]) else schema, start)
        changes: dict[str, Any] = {"schema": schema, "relation_name": place + name.removeprefix(start)}
        if node.home and node.home.database != node.relation.database:
            database = self.names.unquoted(self.names.database)
            place = ".".join(map(self.names.quoted, (database, schema)))
            changes |= {"database": database, "relation_name": place + name.removeprefix(start)}
        stack.enter_context(patch.multiple(found, **changes))
        kind = "sources" if node.kind == "source" else "nodes"
        stack.enter_context(patch.dict(self.manifest.flat_graph[kind][node.id], changes))
        for id in self.graph.children[node.id]:
            if id in self.manifest.unit_tests:
                stack.enter_context(patch.object(self.manifest.unit_tests[id], "schema", schema))

    def _change_settings(self, node: Node, stack: ExitStack) -> None:
        config = self._found(node).config

        def observed(hook: Any, part: str) -> Any:
            return replace(hook, sql=f"{{{{ graph.rowcall_hook(model.unique_id, render, {hook.sql!r}, {part!r}) }}}}")

        if node.promotion == "dbt":  # Its hooks run when dbt builds it at its address.
            changes: dict[str, Any] = {"pre_hook": [], "post_hook": []}
            if node.materialized not in ("view", "table_function"):
                extra = {key: value for key, value in config._extra.items() if key not in STORAGE_SETTINGS}
                changes |= {"materialized": "table", "_extra": extra}
        else:
            changes = {part: [observed(h, part) for h in getattr(config, part)] for part in ("pre_hook", "post_hook")}
        if node.promotion == "dbt" or config.pre_hook or config.post_hook:
            stack.enter_context(patch.multiple(config, **changes))
