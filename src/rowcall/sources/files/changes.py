"""Files of changes, in which a column says of each row whether it was inserted, updated or deleted."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.config.files import FileTable
from rowcall.sources.files.formats.block import Block, Unclear
from rowcall.warehouse.merge import DELETED_IN_FILE

INSERTS = frozenset({"i", "c", "r", "insert", "create", "read", "load", "snapshot"})
DELETES = frozenset({"d", "delete"})
OPERATIONS = INSERTS | DELETES | {"u", "update", "upsert"}
_OPERATION = re.compile(r"(.*_)?(op|oper|operation|change_type)(_(type|code|flag))?")


def names_an_operation(column: str) -> bool:
    return _OPERATION.fullmatch(column) is not None


def with_deletes_marked(block: Block, settings: FileTable, *, was_loaded: bool) -> Block:
    """Gives the rows that `deleted_when` picks the flag that a file's own `_fivetran_deleted` would give them."""
    rows, marks = block.rows, []
    for name in rows.column_names:
        stated = settings.deleted_when.get(name)
        is_checked = settings.mode == "merge" and stated != () and not was_loaded and names_an_operation(name)
        if not (stated or is_checked) or (words := _words(rows[name])) is None:
            continue
        wanted = {word.strip().lower() for word in stated or ()}
        if is_checked:
            _check_no_other_deletes(name, set(pc.unique(words).drop_null().to_pylist()) - wanted)
        marks += [pc.is_in(words, pa.array(wanted, pa.string()))] if stated else []
    if not marks:
        return block
    is_deleted = marks[0]
    for mark in marks[1:]:
        is_deleted = pc.or_(is_deleted, mark)
    own = pa.nulls(len(block.lines), pa.string())
    if DELETED_IN_FILE in rows.column_names:
        own, rows = rows[DELETED_IN_FILE].cast(pa.string()), rows.drop_columns(DELETED_IN_FILE)
    return replace(block, rows=rows.append_column(DELETED_IN_FILE, pc.if_else(is_deleted, "true", own)))


def _words(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        return pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _check_no_other_deletes(name: str, words: set[str]) -> None:
    if (deletes := words & DELETES) and words <= OPERATIONS:
        raise Unclear(
            f"its column {name} seems to say which rows are deleted, and they would stay",
            f"Set `deleted_when: {{{name}: {min(deletes).upper()}}}`, or `deleted_when: {{{name}: []}}` if they "
            "are ordinary rows.",
            {},
        )
