"""Tells which of a user's statements only read. A read-only connection guards the database, but no other file."""

import re

import duckdb

from rowcall.core.redact import without_values
from rowcall.warehouse.interface import WarehouseError

_KINDS = duckdb.StatementType
_WRAPPERS = (_KINDS.EXPLAIN, _KINDS.MULTI, _KINDS.PRAGMA, _KINDS.CALL)
"""They may stand for any statement, as EXPLAIN ANALYZE and a COPY of a PIVOT do."""
_CHANGING = re.compile(
    r"(alter|attach|checkpoint|copy|create|delete|drop|export|import|insert|install|load|merge|set|truncate|update)\b"
)


def only_reads(sql: str) -> bool:
    try:
        statements = duckdb.extract_statements(sql)
    except duckdb.Error as error:
        raise WarehouseError(f"DuckDB: {without_values(str(error))}", detail=str(error)) from None
    for statement in statements:
        words = _words(statement.query)
        if statement.type == _KINDS.SELECT:  # A CTE can be a COPY or an INSERT.
            triples = zip(words, words[1:], words[2:], strict=False)
            words = [word for first, second, word in triples if first in ("as", "materialized") and second == "("]
        elif statement.type not in _WRAPPERS:
            return False
        if any(map(_CHANGING.match, words)):
            return False
    return True


def _words(sql: str) -> list[str]:
    """How each token starts, in lower case. One that is quoted starts with its quote."""
    text = sql.encode()
    starts = (start for start, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment)
    return [word[0].decode("latin-1").lower() for start in starts if (word := re.match(rb"\w+|.", text[start:][:64]))]
