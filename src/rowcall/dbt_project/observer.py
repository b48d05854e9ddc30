"""Stands between the project's own code and the warehouse, while dbt runs.

Each statement and each look-up of a node's Jinja, its compiled SQL and its hooks gets `PlainNames`, and what it reads
and writes is noted. The statements of dbt's own materializations pass as they are.
"""

import ast
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal
from unittest.mock import patch

from rowcall.core.errors import RowcallError
from rowcall.core.names import WORK_PREFIX
from rowcall.core.relation import Relation
from rowcall.dbt_project.catalog_views import can_be_rewritten
from rowcall.dbt_project.observations import Observation
from rowcall.dbt_project.plain_names import PlainNames, path_of
from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.statements import Reference, Statement, read_statements
from rowcall.dbt_project.view_functions import ViewFunctions
from rowcall.dbt_project.waiting_hooks import Effect, WaitingHooks

Part = Literal["jinja", "sql", "pre_hook", "post_hook"]
_EPHEMERAL = "__dbt__cte__"
_CLEARS = re.compile(r"(\s|--[^\n]*|/\*.*?\*/)*(delete|truncate)\b", re.IGNORECASE | re.DOTALL)


class _FlatGraph(dict[str, Any]):
    """What Jinja knows as `graph`. It is the one thing in a hook's reach that can call back."""

    rowcall_hook: Any


@dataclass(frozen=True)
class _Scope:
    """The code that runs in a thread."""

    id: str
    part: Part

    @property
    def is_hook(self) -> bool:
        return self.part in ("pre_hook", "post_hook")


@dataclass
class Observer:
    relocation: Relocation
    existing: Collection[Relation] = ()
    """The tables and views that were there when dbt started."""
    is_trial: bool = False
    """In a trial, the hooks that would wait for a publication never run."""
    seen: dict[str, Observation] = field(default_factory=lambda: defaultdict(Observation))
    """By node, and by hook of the run."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By node: why it was not run. It holds no row value."""
    _hooks: dict[str, WaitingHooks] = field(default_factory=dict)
    _thread: threading.local = field(default_factory=threading.local)
    _default_schema: str | None = None
    _is_relocated: bool = False

    @contextmanager
    def applied(self, *, relocated: bool = True) -> Iterator[None]:
        """Unless it is `relocated`, dbt works on the addresses, as the hooks of a run do."""
        from dbt.compilation import Compiler
        from dbt.context.providers import RuntimeDatabaseWrapper

        manifest, self._is_relocated = self.relocation.manifest, relocated
        flat = manifest.flat_graph = _FlatGraph(manifest.flat_graph)
        flat.rowcall_hook = self._hook
        compile_code, attribute = Compiler._compile_code, RuntimeDatabaseWrapper.__getattr__
        with (
            patch.object(Compiler, "_compile_code", lambda *given, **more: self._compile(compile_code, *given, **more)),
            patch.object(
                RuntimeDatabaseWrapper, "__getattr__", lambda of, name: self._method(name, attribute(of, name))
            ),
            self.relocation.applied() if relocated else nullcontext(),
            ViewFunctions(self.relocation, self._send).applied() if relocated else nullcontext(),
        ):
            yield

    def waiting_hooks(self, id: str) -> list[str]:
        """The statements of a node's hooks that wait for its publication, as SQL on the addresses."""
        return [self.relocation.at_addresses(each.sql) for each in self._hooks[id].waiting] if id in self._hooks else []

    @contextmanager
    def _within(self, scope: _Scope | None) -> Iterator[None]:
        outer, self._thread.scope = getattr(self._thread, "scope", None), scope
        try:
            yield
        finally:
            self._thread.scope = outer

    def _compile(self, compile_code: Callable[..., Any], compiler: Any, node: Any, *given: Any, **more: Any) -> Any:
        with self._within(_Scope(node.unique_id, "jinja")):
            node = compile_code(compiler, node, *given, **more)
        scope = _Scope(node.unique_id, "sql")
        if header := node.config.get("sql_header"):
            self._see(_Scope(node.unique_id, "jinja"), str(header))
        if str(node.language) == "sql":
            node.compiled_code = self._see(scope, node.compiled_code)[0]
        elif self._is_relocated:
            self._check_python(scope, node.raw_code)
        return node

    def _check_python(self, scope: _Scope, code: str) -> None:
        """Python's own queries cannot be given other names, so one that names an ancestor would read its old rows."""
        texts = " ".join(str(node.value) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant))
        for node in self.relocation.moved_ancestors(scope.id).values():
            if node.home and re.search(rf"\.[\"']?{re.escape(node.home.name)}\b", texts, re.IGNORECASE):
                why = f"its Python names {node.home}, and would read its last publication. Read it through `dbt.ref`"
                raise self._refusal(scope, why)

    def _refusal(self, scope: _Scope, why: str) -> RowcallError:
        self.refusals[scope.id] = why
        return RowcallError(why)

    def _hook(self, id: str, render: Callable[[str], str], template: str, part: Part) -> str:
        """Renders a hook, and gives those of its statements that run now."""
        with self._within(scope := _Scope(id, part)):
            rendered = render(template)
        sql, statements = self._see(scope, rendered)
        if not (hooks := self._waiting_hooks(scope)):
            return sql
        now = []
        for statement in statements:
            effect = self._effect(statement)
            may_wait = part == "post_hook" or self._clears_for_a_post_hook(id, effect)
            now += hooks.take(effect) if may_wait else hooks.run(effect)
        return sql if now == [statement.sql for statement in statements] else "\n;".join(now)

    def _waiting_hooks(self, scope: _Scope) -> WaitingHooks | None:
        graph = self.relocation.graph
        node = graph.nodes.get(scope.id)
        if node and node.relation and (node.address or self.is_trial) and scope.is_hook:
            if node.id not in self._hooks:
                below = graph.downstream([node.id]) - {node.id}
                later = (graph.nodes[parent] for id in below for parent in graph.nodes[id].parents)
                needed = {each.home for each in later if each.kind == "source" and each.home and not each.parents}
                self._hooks[node.id] = WaitingHooks(node.relation, needed)
            return self._hooks[node.id]
        return None

    def _clears_for_a_post_hook(self, id: str, effect: Effect) -> bool:
        """Whether a pre-hook only empties a table that a post-hook fills again."""
        post_hooks = " ".join(hook.sql for hook in self.relocation.manifest.nodes[id].config.post_hook).lower()
        own = self.relocation.graph.nodes[id].relation
        is_refilled = all(re.search(rf"\b{re.escape(table.name)}\b", post_hooks) for table in effect.writes)
        is_read = effect.writes & self.seen[id].queried
        return bool(_CLEARS.match(effect.sql) and is_refilled and not is_read and own not in effect.names)

    def _effect(self, statement: Statement) -> Effect:
        writes = frozenset(map(self._in_full, statement.writes))
        named = (relation for relation, _, _ in self.relocation.names.relations(statement.sql))
        names = frozenset({*named, *map(self._in_full, statement.reads), *writes})
        return Effect(statement.sql, names, writes, statement.changes_rows, statement.exports)

    def _method(self, name: str, method: Any) -> Any:
        """Gives Jinja one of the adapter's methods. What such a method sends by itself is not the project's code."""
        if not (scope := getattr(self._thread, "scope", None)) or not callable(method):
            return method
        handlers: dict[str, Callable[..., Any]] = {
            "execute": self._execute,
            "add_query": self._execute,
            "get_column_schema_from_query": self._execute,
            "get_relation": self._get_relation,
            "get_columns_in_relation": self._get_columns,
            "list_relations": self._list_relations,
            "list_relations_without_caching": self._list_relations_without_caching,
            "list_schemas": self._list_schemas,
            "check_schema_exists": self._list_schemas,
        }
        if name not in handlers:
            return method

        def call(*given: Any, **more: Any) -> Any:
            with self._within(None):
                return handlers[name](scope, method, *given, **more)

        return call

    def _execute(self, scope: _Scope, method: Any, sql: str, *given: Any, **more: Any) -> Any:
        """A macro waits for the answer, so its statement cannot wait for a publication."""
        sql, statements = self._see(scope, str(sql))
        for statement in statements if (hooks := self._waiting_hooks(scope)) else ():
            for earlier in hooks.run(self._effect(statement))[:-1] if hooks else ():
                self._send(earlier)
        answer = method(sql, *given, **more)
        is_listing = any(s.lists_objects or not all(map(can_be_rewritten, s.catalog_reads)) for s in statements)
        if is_listing and self._is_relocated and WORK_PREFIX not in sql.lower():
            cells = (cell for row in getattr(answer[-1], "rows", ()) for cell in row)
            if any(str(cell).lower().startswith(WORK_PREFIX) for cell in cells):
                why = "its look-up in the catalog also finds Rowcall's working copies. Ask information_schema instead"
                raise self._refusal(scope, why)
        return answer

    def _get_relation(self, scope: _Scope, method: Any, database: str, schema: str, identifier: str) -> Any:
        meant = self._look_up(scope, database, schema, identifier)
        return method(database, meant or schema, identifier)

    def _get_columns(self, scope: _Scope, method: Any, relation: Any) -> Any:
        if meant := hasattr(relation, "replace_path") and self._look_up(scope, *path_of(relation)):
            relation = relation.replace_path(schema=meant)
        return method(relation)

    def _look_up(self, scope: _Scope, database: str | None, schema: str | None, identifier: str | None) -> str | None:
        """Gives the schema in which to look in place of this one, if there is one."""
        if not (schema and identifier):
            return None
        asked = self.relocation.names.relation(database, schema, identifier)
        own = self.relocation.graph.nodes.get(scope.id)
        # `is_incremental()` looks a table up too. Its published rows serve until its SQL is seen to read them.
        if not (own and own.address and asked in (own.relation, own.home)):
            self._note_read(scope, asked, self.seen[scope.id].looked_up)
        meant = self._names(scope).meant_by(asked, may_be_missing=True)
        return self.relocation.spelling(meant.schema) if meant else None

    def _list_relations(self, scope: _Scope, method: Any, database: str | None, schema: str) -> list[Any]:
        return self._listing(scope, database, schema, partial(method, database))

    def _list_relations_without_caching(self, scope: _Scope, method: Any, schema_relation: Any) -> list[Any]:
        database, schema, _ = path_of(schema_relation)
        return self._listing(scope, database, schema, lambda other: method(schema_relation.replace_path(schema=other)))

    def _listing(self, scope: _Scope, database: str | None, schema: str, list_in: Callable[[str], Any]) -> list[Any]:
        self.seen[scope.id].catalogs.add(self.relocation.names.relation(database, schema, "").database)
        return self._names(scope).listing(schema, list_in)

    def _list_schemas(self, scope: _Scope, method: Any, database: str, *given: Any, **more: Any) -> Any:
        self.seen[scope.id].catalogs.add(self.relocation.names.relation(database, "", "").database)
        found = method(database, *given, **more)
        if not isinstance(found, list):
            return found
        homes = (self.relocation.schemas.get(str(schema).lower(), schema) for schema in found)
        return [schema for schema in dict.fromkeys(homes) if not f"{schema}_".lower().startswith("rowcall_")]

    def _names(self, scope: _Scope) -> PlainNames:
        written = self.seen[scope.id].written
        return PlainNames(
            self.relocation, scope.id, scope.is_hook, self._is_relocated, self.existing, written, self._in_full
        )

    def _see(self, scope: _Scope, sql: str) -> tuple[str, list[Statement]]:
        """Gives the SQL with the names that plain dbt would mean, and notes what it reads and writes."""
        names = self._names(scope)
        statements = read_statements(sql := names.with_qualified_names(sql), self.relocation.names)
        for statement, text in zip(statements, [names.rewritten(each) for each in statements], strict=True):
            self._note(scope, statement)
            if text != statement.sql:
                sql, statement.sql = sql.replace(statement.sql, text, 1), text
        return sql, statements

    def _note(self, scope: _Scope, statement: Statement) -> None:
        seen = self.seen[scope.id]
        for reference in statement.reads:
            if not reference.relation.name.startswith(_EPHEMERAL):
                self._note_read(
                    scope, self._in_full(reference), seen.queried if scope.part == "sql" else seen.consulted
                )
        seen.written.update(written := [self.relocation.home_of(self._in_full(each)) for each in statement.writes])
        seen.calls.update(statement.calls)
        seen.views.update(written if statement.makes_a_view else ())
        seen.catalogs.update(each.relation.database.removeprefix("system") for each in statement.catalog_reads)
        seen.catalogs.update([""] if statement.lists_objects else ())
        if statement.unobservable:  # A declared source that is a file or a query is watched.
            rest = read_statements(self.relocation.without_sources(statement.sql), self.relocation.names)
            seen.unobservable = next((each.unobservable for each in rest if each.unobservable), seen.unobservable)

    def _note_read(self, scope: _Scope, relation: Relation, among: set[Relation]) -> None:
        home, own = self.relocation.home_of(relation), self.relocation.graph.nodes.get(scope.id)
        if not (own and home == own.home):
            among.add(home)
        elif not scope.is_hook:
            self.seen[scope.id].reads_itself = True

    def _in_full(self, reference: Reference) -> Relation:
        """A name without a schema is in the one to which dbt's connection is set."""
        if reference.relation.schema:
            return reference.relation
        if self._default_schema is None:
            self._default_schema = str(self._send("select current_schema()").rows[0][0]).lower()
        return replace(reference.relation, schema=self._default_schema)

    def _send(self, sql: str) -> Any:
        """Runs a statement on this thread's connection of dbt, and gives its rows."""
        from dbt.adapters.factory import get_adapter_by_type

        return get_adapter_by_type(self.relocation.manifest.metadata.adapter_type).execute(sql, fetch=True)[1]
