"""Tells which of a user's statements only read. Snowflake has no read-only connection."""

from contextlib import suppress
from itertools import pairwise

_READING = {"select", "with", "show", "describe", "desc", "explain", "list", "ls", "values"}


def only_reads(sql: str) -> bool:
    """Each statement, also of a chain with `->>`, must start as a query. WITH can start a procedure's call too."""
    import sqlglot
    from sqlglot.errors import TokenError

    with suppress(TokenError):
        tokens = sqlglot.tokenize(sql, "snowflake")
        words = [sql[token.start : token.end + 1].lower() for token in tokens]
        words = [word for word in words if word != "("]
        starts = [word for last, word in pairwise([";", *words]) if last in (";", "->>")]
        is_procedure = ("as", "procedure") in pairwise(words)
        return not is_procedure and all(word in _READING or word == ";" for word in starts)
    return False
