"""Gives a view's working copy the functions that the view would find at home.

Snowflake looks for a view's unqualified function in the view's own schema, and a working copy lies in another.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import sqlglot
from sqlglot import TokenType

from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.sql_names import replaced
from rowcall.dbt_project.statements import read_statements


@dataclass
class ViewFunctions:
    relocation: Relocation
    send: Callable[[str], Any]
    """Runs a statement on dbt's connection, and gives its rows."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        """It acts once dbt has put the ephemeral models into a view's SQL."""
        from dbt.compilation import Compiler

        compile_node = Compiler.compile_node

        def compile_and_qualify(*given: Any, **more: Any) -> Any:
            node = compile_node(*given, **more)
            if self.relocation.names.functions_beside_views and getattr(node.config, "materialized", "") == "view":
                node.compiled_code = self._qualified(node.unique_id, node.compiled_code)
            return node

        with patch.object(Compiler, "compile_node", compile_and_qualify):
            yield

    def _qualified(self, id: str, sql: str) -> str:
        """Only a view that calls a function which is not known to be built in costs a statement."""
        node, names = self.relocation.graph.nodes.get(id), self.relocation.names
        if not (node and node.home and node.home != node.relation):
            return sql
        if not (calls := {name for statement in read_statements(sql, names) for name in statement.calls}):
            return sql
        tokens, home = sqlglot.tokenize(sql, names.dialect), node.home
        starts = (
            name.start
            for before, (name, after) in zip(tokens, pairwise(tokens[1:]), strict=False)
            if name.text.lower() in calls
            and after.token_type == TokenType.L_PAREN
            and before.token_type != TokenType.DOT
            and (home.database or names.database, home.schema, name.text.lower()) in self._functions
        )
        return replaced(sql, ((start, start, f"{self.relocation.home_schema(node)}.") for start in starts))

    @cached_property
    def _functions(self) -> set[tuple[str, ...]]:
        rows = self.send("show user functions in account").rows
        return {tuple(str(row[part]).lower() for part in ("catalog_name", "schema_name", "name")) for row in rows}
