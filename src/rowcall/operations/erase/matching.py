"""Tells which rows of a stored table can be shown to be the person's: those with their value, or with their key.

A key can be used again, as a room and a night are. So it counts only if no table shows somebody else under it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlglot import exp

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.names import ROW_ID
from rowcall.core.relation import Relation
from rowcall.lineage.forward import followed_columns, raw_path
from rowcall.lineage.rows import RowPath, raw_columns
from rowcall.operations.erase.copies import Cleaning, Copies, Family, any_of
from rowcall.operations.erase.subject import HAS_KEY, HAS_VALUE, Subject
from rowcall.operations.erase.texts import as_rows, fingerprint, joined
from rowcall.raw.erased import text_sql
from rowcall.warehouse.interface import Sql, WarehouseError


@dataclass(frozen=True)
class _Match:
    """Conditions on the rows that came into one table by one path. Each is false or NULL for all other rows."""

    table: Relation
    path: RowPath
    by_value: list[str]
    by_key: list[str]
    unclear: list[str]
    """Rows that may be theirs or somebody else's, as when `lower()` makes two keys the same."""
    has_value: bool
    """Whether the table has a column for the value."""


class Matcher:
    """Its conditions hold as long as the stack, also once the raw rows are gone."""

    def __init__(self, db: Sql, stack: ExitStack, subject: Subject, copies: Copies) -> None:
        self._db, self._subject, self._copies = db, subject, copies
        self._columns, self._rows = cache(db.columns), cache(db.rows)
        self._as_rows = cache(lambda texts: as_rows(db, stack, texts))
        self._failed: set[Relation] = set()
        """The tables for which an expression of their model could not be worked out on the raw rows."""
        self._matches: dict[Relation, list[_Match]] = {}
        self.is_key_theirs = True
        """False if a row under their key has another value, and nothing shows that it is the same person's."""
        self._has_unknown_keys = False
        """Whether the raw table no longer tells under which keys their rows are, as after an `unload`."""

    @classmethod
    def match(
        cls, db: Sql, stack: ExitStack, subject: Subject, copies: Copies, families: Collection[Family]
    ) -> "Matcher":
        """Works out the conditions for the subject's stores, and for the tables of these families."""
        matcher, raw = cls(db, stack, subject, copies), raw_path(followed_columns(subject.columns))
        matcher._matches = {store: matcher._match_all(store, [raw]) for store in subject.stores}
        for family in families if subject.stores else ():
            matcher._matches |= {table: matcher._match_all(table, family.lineage.paths) for table in family.tables}
        if subject.key:
            every = [match for matches in matcher._matches.values() for match in matches]
            matcher.is_key_theirs = not matcher._has_strangers(every)
            matcher._has_unknown_keys = any(map(matcher._has_value_elsewhere, every))
        return matcher

    def cleaning(self, family: Family, table: Relation) -> Cleaning:
        cleaning = Cleaning(required=family.required)
        for match in self._matches.get(table, ()):
            conditions = [*self._shown(match), *(() if family.is_stateful else self._by_other_values(match))]
            # An answer of a language model is of no use without its whole input.
            if conditions and match.path.is_optional and family.model:
                cleaning.blanks.append((any_of(conditions), match.path.held))
            else:
                cleaning.deletes += conditions
        return cleaning

    def unsure(self) -> Iterator[Family]:
        """Those that may keep rows of theirs though they have the key or the value. Call it before any is cleared."""
        for family in self._copies.families:
            matches = (match for table in family.tables for match in self._matches.get(table, ()))
            if self._failed.intersection(family.tables) or any(map(self._is_unsure, matches)):
                yield family

    def _shown(self, match: _Match) -> list[str]:
        return [*match.by_value, *(match.by_key if self.is_key_theirs else ())]

    def _by_other_values(self, match: _Match) -> list[str]:
        """For a table with neither key nor value: the rows that no other raw row gives. The review checks the rest.

        Somebody else may once have had those values, so this is not for a table that is the only place of a row.
        """
        path, subject = match.path, self._subject
        names = sorted(path.held & path.values.keys())
        if names and all(path.marks) and not path.identifiers(subject.keys):
            with self._noting_failure(match.table):
                stored, raw = self._both_sides(match.table, path, names, is_folded=False)
                own, _ = subject.values(raw, _used(path, names), "true" if self.is_key_theirs else HAS_VALUE)
                return self._in_branch(match.table, path, self._among(stored, own))
        return []

    def _is_unsure(self, match: _Match) -> bool:
        if self._has_unknown_keys and not match.has_value:
            return True
        unclear = [*match.unclear, *(() if self.is_key_theirs else match.by_key)]
        return self._has_any(match.table, unclear, but=self._shown(match))

    def _has_value_elsewhere(self, match: _Match) -> bool:
        """Under a key that no raw row of theirs has now."""
        can_tell = not self._subject.has_rows or bool(match.path.identifiers([self._subject.key]))
        return can_tell and self._has_any(match.table, match.by_value, but=[*match.by_key, *match.unclear])

    def _has_any(self, table: Relation, conditions: list[str], *, but: list[str]) -> bool:
        where = f"({any_of(conditions)}) and not coalesce({any_of(but)}, false)"
        return bool(conditions and self._select("1", table, f"{where} limit 1"))

    def _select(self, values: str, table: Relation, where: str) -> list[tuple[Any, ...]]:
        """Storage that versions share is read once."""
        queries = (f"select {values} from {self._db.name(each)} where {where}" for each in self._copies.storage(table))
        return [row for query in queries for row in self._rows(query)]

    def _has_strangers(self, matches: Collection[_Match]) -> bool:
        """Another value under their key, or none, was theirs if, in any table, the rest of its row is theirs."""
        others, theirs = set(), set()
        for match in matches:
            for name in match.path.copies_of(self._subject.column)[:1] if match.by_key else ():
                value = f"coalesce(lower({self._text(match.table, name)}), '')"
                where = f"({any_of(match.by_key)}) and not coalesce({any_of(match.by_value)}, false)"
                where += f" and {value} <> ''" if match.path.is_optional else ""  # The join found no row at the time.
                found = self._select(f"distinct {value}, {self._is_same_person(match)}", match.table, where)
                others |= {other for other, _ in found}
                theirs |= {other for other, is_theirs in found if is_theirs}
        return not others <= theirs

    def _is_same_person(self, match: _Match) -> str:
        """A condition: a row has the name, or whatever other texts, that their raw row has and no other key's."""
        path, personal = match.path, self._subject.personal_columns
        names = sorted(name for column in personal for name in path.copies_of(column))
        if not names:
            return "false"
        raw = joined([self._raw_text(path.values[name], "text") for name in names])
        own, _ = self._subject.values(raw, _used(path, names), f"{HAS_VALUE} and {HAS_KEY}", apart_from=HAS_KEY)
        text = joined([self._text(match.table, name) for name in names])
        return any_of(self._among(text, filter(self._subject.tells_them_apart, own)))

    @contextmanager
    def _noting_failure(self, table: Relation) -> Iterator[None]:
        try:
            yield
        except WarehouseError:
            self._failed.add(table)

    def _match_all(self, table: Relation, paths: Sequence[RowPath]) -> list[_Match]:
        with self._noting_failure(table):
            return [self._match(table, path.within(self._columns(table))) for path in paths]
        return []

    def _match(self, table: Relation, path: RowPath) -> _Match:
        subject, by_value, by_key, unclear = self._subject, [], [], []
        of_value = path.identifiers([(subject.column,)])
        for names in [*of_value, *path.identifiers([(ROW_ID,)])]:
            stored, raw = self._both_sides(table, path, names, is_folded=subject.is_folded)
            own, shared = subject.values(raw, _used(path, names), HAS_VALUE)
            earlier = subject.found(raw, _used(path, names), f"not {HAS_VALUE}") - own if names in of_value else set()
            by_value += self._having(table, names, stored, own)
            unclear += self._among(stored, shared)
            # Another value that their key once had. Where the key stands beside it, that decides.
            unclear += [] if path.identifiers([subject.key]) else self._among(stored, earlier)
        for names in path.identifiers([subject.key]):
            stored, raw = self._both_sides(table, path, names, is_folded=False)
            own, shared = subject.values(raw, _used(path, names), HAS_KEY)
            by_key += self._having(table, names, stored, own)
            unclear += self._among(stored, shared)
        by_value, by_key, unclear = (self._in_branch(table, path, each) for each in (by_value, by_key, unclear))
        return _Match(table, path, by_value, by_key, unclear, bool(of_value))

    def _in_branch(self, table: Relation, path: RowPath, conditions: list[str]) -> list[str]:
        """Narrows them to the rows of the path's own branch of each union."""
        db, marks = self._db, (item for each in path.marks for item in each.items())
        branch = "".join(f" and {db.column(table, name)} = {value.sql(db.dialect)}" for name, value in marks)
        return [f"{condition}{branch}" for condition in conditions]

    def _both_sides(self, table: Relation, path: RowPath, names: Sequence[str], *, is_folded: bool) -> tuple[str, str]:
        """SQL for these columns as one text: over a stored row, and over a raw one."""
        kinds: Mapping[str, ColumnType] = self._columns(table)
        stored = fingerprint([self._text(table, name) for name in names])
        raw = fingerprint([self._raw_text(path.values[name], kinds[name]) for name in names])
        return (f"lower({stored})", f"lower({raw})") if is_folded else (stored, raw)

    def _having(self, table: Relation, names: Sequence[str], text: str, values: Collection[str]) -> list[str]:
        """As `_among`, for the `text` of these columns. An integer is compared as one, which reads far less."""
        if values and [self._columns(table)[name] for name in names] == ["integer"]:
            numbers = f"select {self._db.cast('v', 'integer', or_null=True)} from {self._as_rows(frozenset(values))}"
            return [self._db.is_among({self._db.column(table, names[0]): "integer"}, numbers)]
        return self._among(text, values)

    def _among(self, text: str, values: Iterable[str]) -> list[str]:
        """The condition, or none if there is no value."""
        some = frozenset(values)
        return [self._db.is_among({text: "text"}, f"select v from {self._as_rows(some)}")] if some else []

    def _text(self, table: Relation, name: str) -> str:
        return self._db.uncollated(text_sql(self._db, self._db.column(table, name), self._columns(table)[name]))

    def _raw_text(self, value: exp.Expr, kind: ColumnType) -> str:
        """As `_text` gives it for a stored column of that type."""
        db = self._db
        quoted = value.transform(lambda node: exp.var(db.quote(node.name)) if isinstance(node, exp.Column) else node)
        sql = f"({quoted.sql(db.dialect)})"
        return text_sql(db, db.cast(db.cast(sql, "text"), kind, or_null=True) if is_number(kind) else sql, kind)


def _used(path: RowPath, names: Collection[str]) -> frozenset[str]:
    """The raw columns that these are made of."""
    return frozenset(column for name in names for column in raw_columns(path.values[name]))
