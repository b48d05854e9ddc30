"""Finds the words that mean "no value" where they stand without quotes."""

import re

from rowcall.config.files import FileTable
from rowcall.sources.files.formats.cells import kind_of
from rowcall.sources.files.formats.records import Dialect

SQL_NULLS = ("NULL", "null")
BARE_NULLS = (*SQL_NULLS, "NA", "None")
"""A writer that quotes every text can mean none of these as a text."""
_LOOKED_AT_BYTES = 16 << 10


def bare_nulls(start: bytes, dialect: Dialect, settings: FileTable, *, has_quoted_header: bool) -> tuple[str, ...]:
    """`start` is the beginning of a file's rows."""
    if settings.unquoted_null is False:
        return ()
    if dialect.quote and _quotes_every_text(start, dialect, has_quoted_header):
        return BARE_NULLS
    return SQL_NULLS if settings.unquoted_null else ()


def _quotes_every_text(start: bytes, dialect: Dialect, has_quoted_header: bool) -> bool:
    quote, edge = dialect.quote, re.escape(dialect.delimiter) + r"\r\n"
    text = start[:_LOOKED_AT_BYTES].decode(errors="ignore")
    if not (has_quoted_header or quote in text):
        return False
    escape = r"\\.|" if dialect.has_escapes else ""
    fields = re.findall(rf"{quote}(?:{escape}{quote}{quote}|[^{quote}])*+{quote}?|[^{edge}]+", text, re.DOTALL)
    distinct = {field.strip() for field in (fields if len(start) <= _LOOKED_AT_BYTES else fields[:-1])}
    quoted = {field for field in distinct if field.startswith(quote)}
    has_needless_quotes = any(re.fullmatch(rf"[^\s{edge}{quote}]+", field[1:-1]) for field in quoted)
    return (has_quoted_header or has_needless_quotes) and all(kind_of(field) != "text" for field in distinct - quoted)
