"""Tells what a piece of SQL reads and writes, statement by statement."""

import logging
import re
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from rowcall.core.relation import Relation
from rowcall.dbt_project.sql_names import SqlNames

_CHANGE_ROWS = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.TruncateTable, exp.Copy, exp.Create)
_GENERATORS = re.compile(
    r"range|generate_series|generator|repeat|unnest|flatten|json_(each|tree)|(strtok_)?split_to_table"
)
"""The table functions that read nothing but their arguments."""
_CATALOG = re.compile(r"(information_schema|pg_catalog)\..*|\.(duckdb|pg|sqlite|pragma)_\w+")
_READS_FILES = "it reads a file, a table function, or a table whose name is a text"
_OPENS_A_SCHEMA = re.compile(r"\s(on|in)\s+schema\s", re.IGNORECASE)
_WRITING_VERBS = ("insert", "update", "delete", "merge", "truncate", "copy", "create")
_READING_VERBS = ("select", "with", "from", "(", "pivot", "unpivot", "values", "call", "execute")

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It warns of each statement that it does not know.


@dataclass(frozen=True)
class Reference:
    """A table or view that a statement names. Its `schema` is empty if the statement gives none."""

    relation: Relation
    start: int
    end: int
    has_alias: bool


@dataclass
class Statement:
    sql: str
    reads: list[Reference] = field(default_factory=list)
    catalog_reads: list[Reference] = field(default_factory=list)
    writes: list[Reference] = field(default_factory=list)
    calls: set[str] = field(default_factory=set)
    """The functions that it calls and that sqlglot does not know, which may be the user's own."""
    changes_rows: bool = False
    """Whether it changes the rows of what it writes, and not only its settings."""
    makes_a_view: bool = False
    exports: bool = False
    """Whether it writes a file, or opens a schema to readers."""
    lists_objects: bool = False
    """Whether it reads the catalog as SHOW does."""
    unobservable: str | None = None
    """Why it may read more than `reads`."""


def read_statements(sql: str, names: SqlNames) -> list[Statement]:
    return [_read(text, verb, names) for text, verb in names.split(sql)]


def _read(sql: str, verb: str, names: SqlNames) -> Statement:
    statement = Statement(sql, lists_objects=verb in ("show", "pragma"))
    if verb in ("grant", "revoke") or statement.lists_objects:
        statement.exports = verb == "grant" and bool(_OPENS_A_SCHEMA.search(sql))
        return statement
    try:
        tree = sqlglot.parse_one(sql, read=names.dialect)
    except (SqlglotError, RecursionError, AssertionError):
        tree = exp.Command()
    if isinstance(tree, exp.Command):
        named = [Reference(relation, start, end, False) for relation, start, end in names.relations(sql)]
        statement.changes_rows = verb in _WRITING_VERBS
        statement.writes = named[:1] if verb in (*_WRITING_VERBS, "alter", "drop") else []
        query = r"\b(select|from)\b" if statement.changes_rows else r"\bselect\b"
        if verb in _READING_VERBS or re.search(query, sql, re.IGNORECASE):
            statement.unobservable = "Rowcall cannot tell what one of its statements reads"
        return statement
    targets = _targets(tree)
    statement.changes_rows = isinstance(tree, _CHANGE_ROWS)
    statement.makes_a_view = isinstance(tree, exp.Create) and tree.kind == "VIEW"
    statement.exports = isinstance(tree, exp.Copy) and not targets
    if (
        isinstance(tree, exp.Query | exp.Describe | exp.Summarize | exp.Pivot | exp.Copy)
        or targets
        or tree.find(exp.Select)
    ):
        statement.calls = {call.name.lower() for call in tree.find_all(exp.Anonymous)}
        for table in tree.find_all(exp.Table):
            _add(statement, table, isinstance(tree, exp.Alter) or any(table is each for each in targets), names)
    if isinstance(tree, exp.Copy):
        statement.unobservable = None if statement.exports else _READS_FILES
    if tree.find(exp.TableFromRows) and not all(map(_is_generated, tree.find_all(exp.TableFromRows))):
        statement.unobservable = _READS_FILES
    return statement


def _targets(tree: exp.Expr) -> list[exp.Expr]:
    if isinstance(tree, exp.Create | exp.Drop | exp.Alter) and tree.args.get("kind") not in ("TABLE", "VIEW"):
        return []
    if not isinstance(tree, (*_CHANGE_ROWS, exp.Drop, exp.Alter)) or (
        isinstance(tree, exp.Copy) and not tree.args["kind"]
    ):
        return []
    given = tree.expressions if isinstance(tree, exp.TruncateTable) else [tree.this, *(tree.args.get("tables") or ())]
    tables = (each.this if isinstance(each, exp.Schema) else each for each in given)
    return [table for table in tables if isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)]


def _add(statement: Statement, table: exp.Table, is_target: bool, names: SqlNames) -> None:
    name, is_function = _name(table.this), not isinstance(table.this, exp.Identifier)
    if table.find_ancestor(exp.Reference):
        return  # It is the parent of a foreign key.
    if not table.db and (_GENERATORS.fullmatch(name) if is_function else _is_cte(table)):
        return
    database, parts = table.catalog.lower(), [table.args.get("catalog"), table.args.get("db"), table.this]
    places = [part.meta for part in parts if isinstance(part, exp.Expr) and "start" in part.meta]
    relation = Relation(table.db.lower(), name, "" if database == names.database else database)
    is_catalog = _CATALOG.fullmatch(f"{relation.schema}.{name}")
    if not places or (is_function and not (is_catalog or table.db)) or re.search(r"[./]", name):
        statement.unobservable = _READS_FILES
        return
    reference = Reference(relation, places[0]["start"], places[-1]["end"] + 1, bool(table.alias))
    (statement.writes if is_target else statement.catalog_reads if is_catalog else statement.reads).append(reference)


def _name(node: exp.Expr | None) -> str:
    is_known_function = isinstance(node, exp.Func) and not isinstance(node, exp.Anonymous)
    return (node.sql_name() if isinstance(node, exp.Func) and is_known_function else node.name if node else "").lower()


def _is_generated(rows: exp.TableFromRows) -> bool:
    return isinstance(rows.this, exp.Explode) or bool(_GENERATORS.fullmatch(_name(rows.this)))


def _is_cte(table: exp.Table) -> bool:
    """Within a CTE, only those before it are in scope, so `with a as (from a)` reads the table a."""
    node: exp.Expr = table
    while parent := node.parent:
        with_ = parent if isinstance(parent, exp.With) else parent.args.get("with_")
        if with_ and with_ is not node:
            visible = with_.expressions[: node.index] if with_ is parent and not with_.recursive else with_.expressions
            if any(cte.alias.lower() == table.name.lower() for cte in visible):
                return True
        node = parent
    return False
