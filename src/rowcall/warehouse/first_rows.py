"""Has the warehouse stop after the rows that will be shown, so that the rest is never fetched."""

import logging
from contextlib import suppress

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It warns of each statement that it does not know.


def with_limit(sql: str, rows: int, dialect: str) -> str:
    """The text of the last statement stays as it was typed. One that is no query gets no limit."""
    with suppress(SqlglotError, RecursionError):
        tokens = sqlglot.tokenize(sql, dialect)
        while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
            tokens.pop()
        start = max((token.end + 1 for token in tokens if token.token_type == TokenType.SEMICOLON), default=0)
        last = sql[start : tokens[-1].end + 1] if tokens else ""
        query = sqlglot.parse_one(last, dialect)
        if not isinstance(query, exp.Query):
            return sql
        if not (query.args.get("limit") or query.args.get("offset")):
            return f"{sql[:start]}{last}\nlimit {rows}"
        own = (limit := query.args.get("limit")) and limit.expression
        is_few = isinstance(own, exp.Literal) and own.is_int and int(own.name) <= rows
        return sql if is_few else f"{sql[:start]}select * from ({last}\n) limit {rows}"
    return sql
