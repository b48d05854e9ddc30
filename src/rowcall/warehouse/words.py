"""The words of a user's own SQL, by which a warehouse without read-only sessions tells whether it only reads."""


def words_of(sql: str, dialect: str) -> list[str]:
    """Gives each token but `(` as it was typed, in lower case. Empty if a quote is never closed."""
    import sqlglot  # It is slow to import.
    from sqlglot.errors import TokenError

    try:
        words = [sql[token.start : token.end + 1].lower() for token in sqlglot.tokenize(sql, dialect)]
    except TokenError:
        return []
    return [word for word in words if word != "("]
