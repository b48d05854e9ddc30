"""Tells which rows and cells of a stored table are the erased rows', and no others.

A value counts as theirs only if no raw row that stays gives the same.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from sqlglot import exp

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.names import SYSTEM_COLUMNS
from rowcall.operations.erase.copies import Cleaning, Family
from rowcall.operations.erase.reach import Trail, raw_columns
from rowcall.operations.erase.subject import Subject
from rowcall.operations.erase.texts import as_rows, is_telling, mentions, text_columns
from rowcall.raw.erased import text_sql
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Relation, Session, WarehouseError

_MOST_TEXTS = 50


class Matcher:
    """Its conditions hold as long as the stack, also once the raw rows are gone."""

    def __init__(self, db: Session, stack: ExitStack, subject: Subject) -> None:
        self._db, self._stack, self._subject = db, stack, subject
        self._tables: dict[str, str | None] = {}
        self.unmatched: set[Relation] = set()
        """The tables for which an expression of their model could not be worked out on the raw rows."""

    @cached_property
    def texts(self) -> list[str]:
        """The value, and the longest texts that only the erased rows have. They are telling."""
        db, subject, found = self._db, self._subject, set()
        for name in text_columns(subject.columns):
            if name not in SYSTEM_COLUMNS:
                own = subject.only_theirs(db.as_text(db.quote(name), subject.columns[name]), {name})
                found |= {
                    v for (v,) in db.rows(f"select v from ({own}) as o order by length(v) desc limit {_MOST_TEXTS}")
                }
        worded = sorted((text for text in found if is_telling(text) and text.lower() != text.upper()), key=len)
        return [*([subject.value] if subject.is_telling else []), *worded[-_MOST_TEXTS:]]

    def cleaning(self, family: Family, table: Relation) -> Cleaning:
        db, reach, cleaning = self._db, family.reach, Cleaning(required=family.required)
        stored = db.columns(table)
        for trail in reach.trails:
            with self._unless_it_fails(table):
                conditions = list(self._conditions(trail, table, stored))
                if conditions and trail.is_optional:
                    cleaning.blanks.append((" or ".join(conditions), trail.held & stored.keys()))
                else:
                    cleaning.deletes += conditions
        for name, pool in reach.pools.items():
            if name in stored and pool.value and not (pool.is_list and family.has_history):
                with self._unless_it_fails(table):
                    if condition := self._in_pool(table, name, pool.value, is_list=pool.is_list):
                        cleaning.blanks.append((condition, [name]))
        if not family.has_history:  # What is blanked of others comes back with the next build.
            unknown = stored.keys() if reach.is_unknown else {n for n, pool in reach.pools.items() if not pool.value}
            for name in (name for name in text_columns(stored) if name in unknown and self.texts):
                if reach.is_unknown and self._subject.is_telling:
                    cleaning.deletes.append(f"{self._text(table, name)} in (select v from {self._subject.given})")
                cleaning.blanks.append((mentions(db, table, name, self._text_rows), [name]))
        if not family.model:  # An answer is of no use without its whole input.
            return Cleaning([*cleaning.deletes, *(condition for condition, _ in cleaning.blanks)])
        return cleaning

    @contextmanager
    def _unless_it_fails(self, table: Relation) -> Iterator[None]:
        try:
            yield
        except WarehouseDamaged:
            raise
        except WarehouseError:
            self.unmatched.add(table)

    @cached_property
    def _text_rows(self) -> str:
        return as_rows(self._db, self._stack, self.texts)

    def _conditions(self, trail: Trail, table: Relation, stored: Mapping[str, ColumnType]) -> Iterable[str]:
        db = self._db
        identifiers = identifiers_in(trail, self._subject.keys, stored)
        values = [name for name in trail.values if name in stored]
        if is_told_apart := all(stored.keys() & marks for marks in trail.marks):
            candidates = identifiers or [tuple(values)]
        else:  # The same key or value may be somebody else's, from another branch of a union.
            used = {column for name in values for column in raw_columns(trail.values[name])}
            candidates = [tuple(values)] if len(used) > 1 or self._is_the_value(used) else []
        marked = [
            f"{db.column(table, name)} = {value.sql(db.dialect)}"
            for marks in trail.marks
            for name, value in marks.items()
            if name in stored
        ]
        for names in filter(None, candidates):
            theirs = fingerprint([self._raw_text(trail.values[name], stored[name]) for name in names])
            if rows := self._only_theirs(theirs, [trail.values[name] for name in names]):
                own = fingerprint([self._text(table, name) for name in names])
                yield f"({' and '.join([f'{own} in (select v from {rows})', *marked])})"
        copied = {name: there for name, there in trail.copies.items() if name in stored}
        if trail.origin and copied and is_told_apart and not identifiers:
            own = fingerprint([self._text(table, name) for name in copied])
            if rows := self._only_theirs_in(*trail.origin, copied.values()):
                yield f"({' and '.join([f'{own} in (select v from {rows})', *marked])})"

    def _only_theirs_in(self, table: Relation, trail: Trail, names: Collection[str]) -> str | None:
        """What their rows in a parent have in these columns, and no other row there."""
        stored = self._db.columns(table)
        if not (stored.keys() >= set(names) and identifiers_in(trail, self._subject.keys, stored)):
            return None
        is_theirs = f"coalesce({' or '.join(self._conditions(trail, table, stored)) or 'false'}, false)"
        select = f"select {fingerprint([self._text(table, name) for name in names])} from {self._db.name(table)} where"
        return self._rows_of(f"{select} {is_theirs} except {select} not {is_theirs}")

    def _is_the_value(self, used: set[str]) -> bool:
        return self._subject.is_telling and used == {self._subject.column}

    def _in_pool(self, table: Relation, name: str, value: exp.Expr, *, is_list: bool) -> str | None:
        kind = "text" if is_list else self._db.columns(table)[name]
        if not (rows := self._only_theirs(self._raw_text(value, kind), [value])):
            return None
        if is_list:
            return mentions(self._db, table, name, rows)
        return f"{self._text(table, name)} in (select v from {rows})"

    def _only_theirs(self, text: str, values: Sequence[exp.Expr]) -> str | None:
        return self._rows_of(self._subject.only_theirs(text, {name for each in values for name in raw_columns(each)}))

    def _rows_of(self, query: str) -> str | None:
        if query not in self._tables:
            found = [value for (value,) in self._db.rows(query) if value is not None]
            self._tables[query] = as_rows(self._db, self._stack, found) if found else None
        return self._tables[query]

    def _text(self, table: Relation, name: str) -> str:
        return text_sql(self._db, self._db.column(table, name), self._db.columns(table)[name])

    def _raw_text(self, value: exp.Expr, kind: ColumnType) -> str:
        """As `_text` gives it for a stored column of that type."""
        db = self._db
        quoted = value.transform(lambda node: exp.var(db.quote(node.name)) if isinstance(node, exp.Column) else node)
        sql = f"({quoted.sql(db.dialect)})"
        return text_sql(db, db.cast(db.cast(sql, "text"), kind, or_null=True) if is_number(kind) else sql, kind)


def identifiers_in(trail: Trail, keys: Sequence[Sequence[str]], stored: Collection[str]) -> list[tuple[str, ...]]:
    """Those that a table has. An older version may lack some."""
    if not all(any(name in stored for name in marks) for marks in trail.marks):
        return []
    return [names for names in trail.identifiers(keys) if all(name in stored for name in names)]


def fingerprint(texts: Sequence[str]) -> str:
    """SQL for one text that stands for several. NULL if all are."""
    joined = " || chr(31) || ".join(f"coalesce({text}, chr(30))" for text in texts)
    return texts[0] if len(texts) == 1 else f"case when coalesce({', '.join(texts)}) is not null then md5({joined}) end"
