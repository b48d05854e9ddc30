"""SQL that looks for texts in tables. The texts travel as rows, so that no statement quotes one."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack

import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Sql
from rowcall.warehouse.spool import Spool

_SHORTEST_TELLING = 8
_SEPARATORS = ",;:|[]{}()<>=/!?\"'\\\t\r\n"


def is_telling(text: str) -> bool:
    """Whether it means the same wherever it stands, as an address does and 42 does not."""
    return len(text) >= _SHORTEST_TELLING or "@" in text


def text_columns(columns: Mapping[str, ColumnType]) -> list[str]:
    """Those that can hold a text, also in a list or a struct."""
    return [name for name, kind in columns.items() if kind in ("text", "json", "uuid") or {*kind} & {*"[ "}]


def as_rows(db: Sql, stack: ExitStack, texts: Iterable[str]) -> str:
    """A table with the column `v`, which lasts as long as the stack. Runs DDL."""
    rows = stack.enter_context(Spool(pa.table({"v": pa.array(sorted(set(texts)), pa.string())})))
    return stack.enter_context(db.temp_table(rows, {"v": "text"}))


def joined(texts: Sequence[str]) -> str:
    """SQL for several texts as one."""
    return " || chr(31) || ".join(f"coalesce({text}, '')" for text in texts)


def fingerprint(texts: Sequence[str]) -> str:
    """SQL for one text that stands for several, and tells NULL from an empty one. NULL if all are."""
    every = " || chr(31) || ".join(f"coalesce({text}, chr(30))" for text in texts)
    return texts[0] if len(texts) == 1 else f"case when coalesce({', '.join(texts)}) is not null then {every} end"


def mentioning(db: Sql, table: Relation, texts: str) -> Sequence[str]:
    """The columns in which any of the texts stands."""
    if not (names := text_columns(stored := db.columns(table))):
        return []
    cells = ", ".join(f"{db.as_text(db.column(table, name), stored[name])} as c{at}" for at, name in enumerate(names))
    counts = ", ".join(f"count(case when {_has(f'c{at}', 't.v')} then 1 end)" for at in range(len(names)))
    [found] = db.rows(f"select {counts} from (select {cells} from {db.name(table)}) as cells, {texts} as t")
    return [name for name, count in zip(names, found, strict=True) if count]


def _has(cell: str, text: str) -> str:
    return f"(contains(lower({cell}), lower({text})) and contains({_words(cell)}, {_words(text)}))"


def _words(text: str) -> str:
    separators = " || ".join(f"chr({ord(character)})" for character in _SEPARATORS)
    return f"replace(' ' || translate(lower({text}), {separators}, '{' ' * len(_SEPARATORS)}') || ' ', '. ', ' ')"
