"""Rewrites a query of the catalog so that it finds what it would under plain dbt: each model once, by its own name."""

import re
from collections.abc import Collection, Mapping

from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.dbt_project.statements import Reference

_COLUMNS = {
    **dict.fromkeys(("tables", "columns", "views", "table_constraints"), ("table_schema", "table_name")),
    **dict.fromkeys(("duckdb_tables", "duckdb_columns", "duckdb_constraints"), ("schema_name", "table_name")),
    **dict.fromkeys(("schemata", "duckdb_schemas"), ("schema_name", "''")),
    "duckdb_views": ("schema_name", "view_name"),
    "pg_tables": ("schemaname", "tablename"),
    "pg_views": ("schemaname", "viewname"),
}
"""The views of the catalog that can be rewritten, each with SQL for a row's schema and its table."""


def can_be_rewritten(reference: Reference) -> bool:
    return reference.relation.name in _COLUMNS


def is_own_schema(schema: str) -> str:
    """SQL for whether a schema is the ledger's, or another of Rowcall's."""
    return f"left(lower({schema}) || '_', {len(LEDGER) + 1}) = '{LEDGER}_'"


def as_under_plain_dbt(
    sql: str, reference: Reference, shown: Mapping[Relation, str], hidden: Collection[Relation], *, star_replace: bool
) -> tuple[int, int, str]:
    """Gives where the reference starts and ends in the SQL, and what takes its place.

    `shown` are the working copies that stand for their models, each with the schema in which it is to appear. `hidden`
    are the addresses that they stand in for.
    """
    name, call = reference.relation.name, re.match(r"\s*\(\s*\)", sql[reference.end :])
    schema, table = _COLUMNS[name]
    end, of_row = reference.end + (call.end() if call else 0), f"listed.{schema}"
    key = f"lower({of_row})" if table == "''" else f"lower({of_row} || '.' || listed.{table})"

    def among(relations: Collection[Relation]) -> str:
        names = sorted({each.schema if table == "''" else f"{each.schema}.{each.name}" for each in relations})
        return f"{key} in ({', '.join(map(_literal, names))})" if names else "false"

    homes = sorted({(copy.schema, home) for copy, home in shown.items()})
    cases = "".join(f" when {_literal(copy)} then {_literal(home)}" for copy, home in homes)
    renamed = f"case lower({of_row}){cases} else {of_row} end as {schema}"
    columns = "*" if not cases else f"* replace ({renamed})" if star_replace else f"* except ({schema}), {renamed}"
    # A schema is hidden only where a working schema stands for it.
    gone = [Relation(home.lower(), "") for home in shown.values()] if table == "''" else hidden
    is_listed = f"{among(shown)} or not ({is_own_schema(of_row)} or {among(gone)})"
    rows = f"(select {columns} from {sql[reference.start : end]} as listed where {is_listed})"
    return reference.start, end, rows if reference.has_alias else f"{rows} as {name}"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
