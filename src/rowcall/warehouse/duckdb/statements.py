"""Reads statements with DuckDB's own parser and tokenizer."""

import re
from itertools import pairwise
from typing import NamedTuple

import duckdb

from rowcall.core.redact import without_values
from rowcall.warehouse.interface import WarehouseError

_KINDS = duckdb.StatementType
_WRAPPERS = (_KINDS.EXPLAIN, _KINDS.MULTI, _KINDS.PRAGMA, _KINDS.CALL)
"""They may stand for any statement, as EXPLAIN ANALYZE and a COPY of a PIVOT do."""
_CHANGING = re.compile(
    r"(alter|attach|checkpoint|copy|create|delete|drop|export|import|insert|install|load|merge|set|truncate|update)\b"
)


class Token(NamedTuple):
    text: str
    start: int
    end: int


def tokenize(sql: str) -> list[Token]:
    """Splits SQL that has no comments, as DuckDB's catalog gives it."""
    encoded, tokens, start = sql.encode(), [], len(sql) - len(sql.lstrip())
    for first, following in pairwise([*(place for place, _ in duckdb.tokenize(sql)), len(encoded)]):
        text = encoded[first:following].decode()  # DuckDB counts bytes.
        tokens.append(Token(text.rstrip(), start, start + len(text.rstrip())))
        start += len(text)
    return tokens


def only_reads(sql: str) -> bool:
    """Whether a user's statements only read. A read-only connection guards the database, but no other file."""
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
