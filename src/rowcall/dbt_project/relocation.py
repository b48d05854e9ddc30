"""Has dbt build each node as its working copy, with the rows that it would have at home.

It changes the parsed project, never a file.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from rowcall.core.names import LAYERS, stored_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import NAME, Graph, Node
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.sql_names import SqlNames, with_schemas

if TYPE_CHECKING:
    from dbt.contracts.graph.manifest import Manifest

_COMMENTS = re.compile(r"\A(\s|--[^\n]*|/\*.*?\*/)*", re.DOTALL)
_WRITES = re.compile(
    rf"(?:create\s+(?:or\s+replace\s+)?(?:secure\s+|transient\s+)?(?:view|table)(?:\s+if\s+not\s+exists)?"
    rf"|(?:insert|merge|copy)\s+into)\s+({NAME})|copy\b.*\bto\s+'|copy\s+into\s+[@']|grant\b.*\s(?:on|in)\s+schema\s",
    re.IGNORECASE | re.DOTALL,
)
_CHANGES_ROWS = re.compile(r"\b(update|delete\s+from|(merge|insert)\s+into)\s+\{\{-?\s*this\b|\bdrop\s+table\b", re.I)


class _FlatGraph(dict[str, Any]):
    """What Jinja knows as `graph`. It is the one thing in a hook's reach that can call back."""

    rowcall_hook: Any


class Relocation:
    def __init__(self, manifest: "Manifest", graph: Graph, names: SqlNames, *, is_trial: bool = False) -> None:
        """In a trial, post-hooks that pass rows on do not run at all."""
        self.manifest, self.graph, self.names, self._is_trial = manifest, graph, names, is_trial
        self.moved = [node for node in graph.nodes.values() if node.relation != node.home]
        self.schemas = {
            node.relation.schema: self._found(node).schema
            for node in self.moved
            if node.relation and node.relation.schema.startswith("rowcall_")
        }
        """What each schema of working copies stands for, as dbt spells it."""
        self.deferred_hooks: dict[str, list[str]] = defaultdict(list)
        """By node: the post-hooks that were left for after its publication, as SQL on its address."""
        self._upstream = cache(lambda id: graph.upstream([id]) if id in graph.nodes else set())
        self._at_home = {node.home: node for node in self.moved if node.kind != "source"}
        self._built = graph.built

    @classmethod
    def of(cls, dbt: DbtProject, graph: Graph, names: SqlNames, *, is_trial: bool = False) -> "Relocation":
        return cls(dbt.manifest, graph, names, is_trial=is_trial)

    def home_schema(self, node: Node) -> str:
        """SQL for the schema in which plain dbt builds the node."""
        return str(re.sub(r'\.("(?:[^"]|"")+"|[^."]+)$', "", node.sql_name))

    @contextmanager
    def applied(self) -> Iterator[None]:
        from dbt.compilation import Compiler

        compile_code = Compiler._compile_code

        def compile_relocated(compiler: Any, node: Any, *arguments: Any, **options: Any) -> Any:
            node = compile_code(compiler, node, *arguments, **options)
            if str(node.language) == "sql":
                node.compiled_code = self._as_at_home(node.unique_id, node.compiled_code)
            return node

        flat = self.manifest.flat_graph = _FlatGraph(self.manifest.flat_graph)
        flat.rowcall_hook = self._hook
        with ExitStack() as stack:
            stack.enter_context(patch.object(Compiler, "_compile_code", compile_relocated))
            for node in self.moved:
                self._move(node, stack)
            for node in self._built.values():
                self._change_settings(node, stack)
            for node in self.graph.nodes.values():  # dbt must know to wait for what a source stands for.
                sources = (self.graph.nodes[id] for id in node.parents)
                if makers := [id for source in sources if source.kind == "source" for id in source.parents]:
                    waits = self._found(node).depends_on
                    stack.enter_context(patch.object(waits, "nodes", [*waits.nodes, *makers]))
            yield

    def _found(self, node: Node) -> Any:
        return self.manifest.expect(node.id)

    def _move(self, node: Node, stack: ExitStack) -> None:
        assert node.relation
        found, schema = self._found(node), node.relation.schema
        # Quoted or not, it is then the name that Rowcall's own SQL finds.
        schema = self.names.unquoted(schema)
        start, name = self.home_schema(node), node.sql_name
        place = re.sub(r'("(?:[^"]|"")+"|[^."]+)$', lambda old: f'"{schema}"' if old[0][0] == '"' else schema, start)
        changes: dict[str, Any] = {"schema": schema, "relation_name": place + name.removeprefix(start)}
        if node.home and node.home.database != node.relation.database:
            database = self.names.unquoted(self.names.database)
            changes |= {"database": database, "relation_name": f'"{database}"."{schema}"{name.removeprefix(start)}'}
        stack.enter_context(patch.multiple(found, **changes))
        kind = "sources" if node.kind == "source" else "nodes"
        stack.enter_context(patch.dict(self.manifest.flat_graph[kind][node.id], changes))
        for id in self.graph.children[node.id]:
            if id in self.manifest.unit_tests:
                stack.enter_context(patch.object(self.manifest.unit_tests[id], "schema", schema))

    def _change_settings(self, node: Node, stack: ExitStack) -> None:
        config = self._found(node).config

        def through_rowcall(hook: Any, may_wait: bool) -> Any:
            call = f"graph.rowcall_hook(model.unique_id, render({hook.sql!r}), {may_wait})"
            return replace(hook, sql=f"{{{{ {call} }}}}")

        if node.promotion == "dbt":  # Its hooks run when dbt builds it at its address.
            changes: dict[str, Any] = {"pre_hook": [], "post_hook": []}
            if node.materialized not in ("view", "table_function"):
                extra = {
                    key: value for key, value in config._extra.items() if key not in ("catalog_name", "table_format")
                }
                changes |= {"materialized": "table", "_extra": extra}
        else:
            later = [_CHANGES_ROWS.search(hook.sql) for hook in config.post_hook]
            changes = {
                "pre_hook": [through_rowcall(hook, False) for hook in config.pre_hook],
                "post_hook": [through_rowcall(h, not any(later[n + 1 :])) for n, h in enumerate(config.post_hook)],
            }
        if node.promotion == "dbt" or config.pre_hook or config.post_hook:
            stack.enter_context(patch.multiple(config, **changes))

    def _as_at_home(self, id: str, sql: str) -> str:
        """An ancestor that is named outright is read as it was just built, and a text never names a working copy."""

        def working_copy(relation: Relation) -> str | None:
            node = self._at_home.get(relation)
            return self._found(node).relation_name if node and node.id in self._upstream(id) else None

        return self.names.with_schemas_in_texts(self.names.with_relations(sql, working_copy), self.schemas)

    def _hook(self, id: str, rendered: str, may_wait: bool) -> str:
        """A post-hook that passes the model's rows on, or opens its schema, waits until those rows are published."""
        node, sql = self.graph.nodes[id], self._as_at_home(id, rendered)
        writes = _WRITES.match(_COMMENTS.sub("", sql))
        if (
            not (may_wait and (node.address or self._is_trial) and writes)
            or _CHANGES_ROWS.search(sql)
            or ";" in sql.strip().rstrip(";")
        ):
            return sql
        is_on_itself = writes[1] and self.names.relation(writes[1]) == node.relation
        at_address = with_schemas(self.names.with_relations(sql, self._address), self.schemas)
        if is_on_itself or (at_address == sql and id not in self.deferred_hooks and not self._is_trial):
            return sql
        self.deferred_hooks[id].append(at_address)
        return ""

    def _address(self, relation: Relation) -> str | None:
        node = self._built.get(relation)
        if not (node and node.address and relation.schema in LAYERS):
            return None
        return f'"{stored_name(node.address.schema)}"' + node.sql_name.removeprefix(self.home_schema(node))
