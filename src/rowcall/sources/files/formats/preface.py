"""Comments and titles at the top of a file, which must not pass for the table however many they are."""

import re
from collections.abc import Sequence

from rowcall.sources.files.formats.cells import Row

COMMENT_LINES = re.compile(rb"(?:(?:#|//|--|%)[^\r\n]*+\s*+)*+")
_COMMENT = re.compile(r"#|//|--|%")
_LABELLED_NAMES = re.compile(r"#\w+:\s+(.+)", re.DOTALL)


def without_preface(rows: Sequence[Row], *, has_header: bool) -> list[Row]:
    """Gives the rows that may be the header or data. `rows` are a file's first that are not empty."""
    return _without_titles(_without_comments(rows, has_header))


def _without_comments(rows: Sequence[Row], has_header: bool) -> list[Row]:
    """The last comment stays if it names the columns, as `#,name` and `#Fields: date time` do."""
    count = next((index for index, row in enumerate(rows) if not _COMMENT.match(row.cells[0])), 0)
    first = rows[count]
    # Rows that only start like a comment, as `#1001,5` does, and the header above them.
    while count and len(rows[count - 1].cells) == len(first.cells) and rows[count - 1].value_columns - {0}:
        count -= 1
    if not count:
        return list(rows)
    last, rest = rows[count - 1], list(rows[count:])
    labelled = _LABELLED_NAMES.fullmatch(" ".join(last.cells))
    if labelled and len(names := labelled[1].split()) == len(first.cells) and rest[0].value_columns:
        return [Row(last.line, names), *rest] if has_header else rest
    fits = last.extent >= rest[0].extent and len(last.cells) <= len(first.cells) + 1
    is_prose = any(cell.startswith(" ") for cell in last.cells[1:]) and not any(c.startswith(" ") for c in first.cells)
    is_next_the_header = not rest[0].value_columns and any(row.value_columns for row in rest[1:])
    is_apart = rest[0].line > last.line + 1
    is_header = (
        has_header
        and fits
        and not (is_next_the_header or (is_prose and not rest[0].value_columns))
        and (rest[0].value_columns or not is_apart)
    )
    return [last, *rest] if is_header else rest


def _without_titles(rows: list[Row]) -> list[Row]:
    """Lines of one cell, above a table that has fewer rows than they are."""
    count = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    table = rows[count:]
    if not 1 < len(table) <= count or table[0].value_columns or any(len(r.cells) != len(table[0].cells) for r in table):
        return rows
    is_apart = table[0].line > rows[count - 1].line + 1
    return table if is_apart or all(row.value_columns for row in table[1:]) else rows
