"""Refuses the subqueries that Snowflake's documentation does not support, and that DuckDB would run.

IN and a correlated EXISTS stand only in WHERE, and not under OR. A correlated scalar subquery stands only in WHERE,
and is an aggregate. A subquery counts as correlated if it names a table that it does not read itself.
"""

import re
from functools import lru_cache

import sqlglot
from snowflake.connector.errors import ProgrammingError
from sqlglot import exp

from tests.support.snowflake_gaps import bridge, rule

_MACROS = """
create macro _fs_global.main.keys_of(key, value) as list(key);
create macro _fs_global.main.look_up(keys, key) as list_position(keys, key);
"""


def install(server):
    server.shared_fs.duck_conn.execute(_MACROS)


@rule(r"(\b(in|exists|any|all)|[=<>,(])\s*\(\s*(select|with)\b", is_first=True)
def _subqueries(visit, match, parameters):
    if _has_unsupported(match.string):
        raise ProgrammingError("SQL compilation error: Unsupported subquery type cannot be evaluated", 2031)


@lru_cache(5000)
def _has_unsupported(sql):
    try:
        return not all(map(_is_supported, sqlglot.parse_one(sql, read="snowflake").find_all(exp.Query)))
    except sqlglot.ParseError:
        return False


def _is_supported(query):
    operator = query.parent
    place = query.find_ancestor(exp.Or, exp.Where, exp.Select, exp.Update, exp.Delete, exp.Merge)
    is_quantified = isinstance(operator, exp.Any | exp.All) or (
        isinstance(operator, exp.In) and query.arg_key == "query"
    )
    if is_quantified or (isinstance(operator, exp.Exists) and _is_correlated(query)):
        return isinstance(place, exp.Where)
    if isinstance(query, exp.Subquery) and isinstance(operator, exp.Condition) and _is_correlated(query):
        select = query.unnest()
        is_one_row = select.selects[0].find(exp.AggFunc) and not select.args.get("group")
        return bool(is_one_row) and isinstance(query.find_ancestor(exp.Where, exp.Select), exp.Where)
    return True


def _is_correlated(query):
    own = {source.alias_or_name.upper() for source in query.find_all(exp.Table, exp.Subquery, exp.Lateral)}
    return any(column.table and column.table.upper() not in own for column in query.find_all(exp.Column))


@bridge(r"\bget\(\(select object_agg\(")
def _look_up_in_an_object(visit, match, parameters):
    """DuckDB has no OBJECT_AGG. This serves a query that only asks whether the key is there."""
    return re.sub(match.re, "_fs_global.main.look_up((select _fs_global.main.keys_of(", match.string)
