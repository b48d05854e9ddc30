"""Keeps the ledger's small tables in memory for the length of a session, so that they are read once and written once.

One statement reads them all. A commit that touches nothing else stays in memory, and is made durable before the next
statement that changes anything in Snowflake: by one update of the lease's row, whose `journal` holds all that the
tables lack. So after a kill Snowflake has the ledger as it was at some commit, and nothing that was done after that.

The tables get the journal when the session ends, or else when the next one starts. Readers lay it over what they read.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import duckdb
import msgspec

from rowcall.core.column_types import ColumnType
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.dialect import Dialect
from rowcall.warehouse.interface import LedgerHooks, Parameters
from rowcall.warehouse.local import LocalSession
from rowcall.warehouse.snowflake.dialect import literal

Row = Sequence[Any]
_WRITTEN = re.compile(rf'\s*(?:insert into|update|delete from) "?{LEDGER}"?\."?(\w+)', re.IGNORECASE)
_CHARACTERS_AT_ONCE = 1 << 19
_PARAMETERS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Change:
    """Rows that take the place of all that have one of these keys."""

    keys: list[Any]
    rows: list[Row]


@dataclass(frozen=True)
class Facts:
    """What comes with the first reading."""

    journal: str | None
    database: str
    role: str


class _Local(LocalSession):
    written: set[str]
    """The tables that may differ from what `LedgerCache.changes` last found."""
    has_written = False

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        if match := _WRITTEN.match(sql):
            self.written.add(match[1].lower())
            self.has_written = True
        return super().execute(sql, parameters)


@dataclass
class LedgerCache:
    _hooks: LedgerHooks
    _stored: dict[str, dict[Any, list[Row]]] = field(default_factory=dict)
    """The tables that have been read: their rows in Snowflake, by their keys."""
    _changes: dict[str, Change] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.local = _Local(duckdb.connect(config={"threads": 1}))
        self.local.written = set()
        definitions = "".join(f"{table.definition}\n;" for table in self._hooks.cached.values())
        self.local.execute(f"create schema {LEDGER}; {definitions}")
        self._columns = {t.name: c for t, c in self.local.columns_of([*map(_relation, self._hooks.cached)]).items()}
        self._before: tuple[dict[str, dict[Any, list[Row]]], dict[str, Change], set[str]] = {}, {}, set()
        self.named_in = re.compile(rf'\b{LEDGER}"?\."?({"|".join(self._hooks.cached)})\b', re.IGNORECASE).findall

    def has(self, table: str) -> bool:
        return table in self._stored

    def read(
        self, db: Dialect, fetch: Callable[[str], list[Any]], tables: Collection[str], *, with_journal: bool
    ) -> Facts:
        """Reads these tables in one statement, each column in a slot of its type. It fails if any table is gone."""
        wanted = {name: self._columns[name] for name in tables if not self._hooks.cached[name].is_log}
        slots = {name: _slots(columns) for name, columns in wanted.items()}
        facts = dict(
            zip(_slots(dict.fromkeys("abc", "text")), ("journal", "current_database()", "current_role()"), strict=True)
        )
        every = sorted({*facts, *(slot for some in slots.values() for slot in some)})

        def select(name: str, values: Mapping[tuple[ColumnType, int], str], table: object) -> str:
            listed = ", ".join(values.get(slot) or db.cast("null", slot[0]) for slot in every)
            return f"select {literal(name)}, {listed} from {table}"

        parts = [select("", facts, f"{LEDGER}.lease")]
        parts += [
            select(n, dict(zip(slots[n], map(db.quote, c), strict=True)), _relation(n)) for n, c in wanted.items()
        ]
        others = sorted(set(self._hooks.tables) - set(map(_relation, wanted))) if not self._stored else []
        parts += [select("", {}, ", ".join(map(str, others))) + " where false"] if others else []
        found = defaultdict(list)
        for name, *values in fetch(" union all ".join(parts)):
            found[name].append(dict(zip(every, values, strict=True)))
        first = Facts(*(found[""][0][slot] for slot in facts)) if found[""] else Facts(None, "", "")
        journal = msgspec.json.decode((with_journal and first.journal) or "{}", type=dict[str, Change])
        for name in tables:
            self._fill(name, [tuple(row[slot] for slot in slots[name]) for row in found[name]], journal.get(name))
        return first

    def forget(self) -> None:
        """For a ledger that has no changes: each table is read again when it is next needed."""
        self._stored = {name: rows for name, rows in self._stored.items() if self._hooks.cached[name].is_log}

    @property
    def changes(self) -> Mapping[str, Change]:
        """By table: what Snowflake's lacks."""
        for name in self.local.written & self._stored.keys():
            now, stored = self._by_key(name, self.local.rows(f"from {_relation(name)}")), self._stored[name]
            keys = [key for key in {**stored, **now} if stored.get(key) != now.get(key)]
            self._changes[name] = Change(keys, [row for key in keys for row in now.get(key, ())])
        self.local.written = set()
        return {name: change for name, change in sorted(self._changes.items()) if change.keys}

    @property
    def journal(self) -> str | None:
        return msgspec.json.encode(changes).decode() if (changes := self.changes) else None

    def begin(self) -> None:
        self.local.execute("begin")
        self._before = dict(self._stored), dict(self._changes), set(self.local.written)
        self.local.has_written = False

    def commit(self) -> None:
        self.local.execute("commit")

    def roll_back(self) -> None:
        self.local.execute("rollback")
        self._stored, self._changes, self.local.written = self._before

    def merges(self, db: Dialect) -> Iterator[tuple[str, list[Any]]]:
        """Gives the statements that bring Snowflake's tables up to date: one for each, unless it has many changes."""
        for name, change in self.changes.items():
            columns, key = self._columns[name], self._hooks.cached[name].key
            place, names = list(columns).index(key), ", ".join(map(db.quote, columns))
            typed = [db.cast(f"column{at}", kind) for at, kind in enumerate([columns[key], *columns.values()], 1)]
            select = ", ".join(f"{value} as c{at}" for at, value in enumerate(typed))
            values = ", ".join(f"changes.c{at}" for at in range(1, len(typed)))
            # A row of the source either names a key whose rows go, or is a new row and matches none.
            gone = [(key, *[None] * len(columns)) for key in change.keys if key in self._stored[name]]
            for some in _parts([*gone, *((None, *row) for row in change.rows)]):
                places = ", ".join([f"({', '.join('?' * len(typed))})"] * len(some))
                merge = (
                    f"merge into {_relation(name)} as stored using (select {select} from (values {places})) as changes"
                    f" on stored.{db.quote(key)} = changes.c0 when matched then delete"
                    f" when not matched and changes.c{place + 1} is not null then insert ({names}) values ({values})"
                )
                yield merge, [value for row in some for value in row]

    def note_merged(self) -> None:
        for name, change in self.changes.items():
            replaced = set(change.keys)
            kept = {key: rows for key, rows in self._stored[name].items() if key not in replaced}
            self._stored[name] = kept | self._by_key(name, change.rows)
        self._changes = {}

    def close(self) -> None:
        self.local.connection.close()

    def _fill(self, name: str, rows: list[Row], change: Change | None) -> None:
        table, columns = self._hooks.cached[name], self._columns[name]
        self._stored[name] = now = self._by_key(name, rows)
        if change:
            kinds = list(columns.values())
            keys = {_typed(key, columns[table.key]) for key in change.keys}
            later = [tuple(map(_typed, row, kinds)) for row in change.rows]
            now = {key: some for key, some in now.items() if key not in keys} | self._by_key(name, later)
        had_written = self.local.has_written
        self.local.execute(f"delete from {_relation(name)}")
        self.local.insert(
            _relation(name), [dict(zip(columns, row, strict=True)) for some in now.values() for row in some]
        )
        self.local.has_written = had_written
        if not change:
            self.local.written.discard(name)

    def _by_key(self, name: str, rows: Sequence[Row]) -> dict[Any, list[Row]]:
        place, found = list(self._columns[name]).index(self._hooks.cached[name].key), defaultdict[Any, list[Row]](list)
        for row in rows:
            found[row[place]].append(tuple(row))
        return {key: sorted(some, key=repr) if len(some) > 1 else some for key, some in found.items()}


def _relation(name: str) -> Relation:
    return Relation(LEDGER, name)


def _slots(columns: Mapping[str, ColumnType]) -> list[tuple[ColumnType, int]]:
    kinds = list(columns.values())
    return [(kind, kinds[:place].count(kind)) for place, kind in enumerate(kinds)]


def _typed(value: Any, kind: ColumnType) -> Any:
    return datetime.fromisoformat(value) if kind == "timestamp" and value else value


def _parts(rows: Sequence[Row]) -> Iterator[list[Row]]:
    part, size = list[Row](), 0
    for row in rows:
        if part and (size > _CHARACTERS_AT_ONCE or (len(part) + 1) * len(row) > _PARAMETERS_AT_ONCE):
            yield part
            part, size = [], 0
        part.append(row)
        size += sum(len(value) for value in row if isinstance(value, str))
    if part:
        yield part
