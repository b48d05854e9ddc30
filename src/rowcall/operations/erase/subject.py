"""The rows that a command names: where they lie as they were loaded, and how they are remembered."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal, InvalidOperation
from functools import cache, cached_property

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.errors import SettingsError
from rowcall.core.names import MODIFIED, ROW_ID, SYSTEM_COLUMNS
from rowcall.core.relation import Relation
from rowcall.ledger import erasures
from rowcall.operations.erase.request import Request
from rowcall.operations.erase.texts import as_rows, fingerprint, is_telling, joined, text_columns
from rowcall.raw.erased import hash_sql, is_folded, text_sql
from rowcall.raw.history import stored_history
from rowcall.raw.loading import loading_table
from rowcall.raw.overruled import overruled_table
from rowcall.warehouse.interface import Sql

HAS_VALUE, HAS_KEY = "rowcall__has_value", "rowcall__has_key"
"""Of a row of a store: it has the value; it has the key of a row in the raw table that has the value."""
_MOST_TEXTS = 50


class Subject:
    """Good as long as the stack. Its `stores` are the raw table and the tables beside it that have its rows.

    Only one that was found in the landing has them all, and can be remembered.
    """

    def __init__(
        self,
        db: Sql,
        stack: ExitStack,
        request: Request,
        history: Relation | None,
        stored: Mapping[Relation, Mapping[str, ColumnType]],
    ) -> None:
        self._db, self._stack, self._stored, self.stores = db, stack, stored, list(stored)
        self.table, self.column, self.value = request.table, request.column, request.value
        self.columns = stored.get(self.table, {})
        self.history, self.overruled = history, overruled_table(request.source, self.table.name)
        self._kind = kind = self.columns.get(self.column, "text")
        is_other = self.columns.keys() >= set(request.key) and request.key != (self.column,)
        self.key = request.key if is_other else ()
        """The table's key, unless the rows are named by it."""
        self.keys = [key for key in ((self.column,), self.key, (ROW_ID,)) if key and self.columns.keys() >= set(key)]
        self.is_telling = kind in ("text", "integer") and is_telling(self.value)
        self.is_folded = kind == "text" and is_folded(self.value)
        self.values = cache(self._values)
        self._copies: dict[Relation, str] = {}
        """The rows of each store that have the value or the key."""

    @classmethod
    def find(cls, db: Sql, stack: ExitStack, request: Request) -> "Subject":
        """Checks the value, and copies their rows to scratch tables, which outlast the deletion."""
        table, history = request.table, stored_history(db.landing, request.table)
        stores = (table, overruled_table(request.source, table.name), history, loading_table(table))
        subject = cls(db, stack, request, history, {s: columns for s in stores if s and (columns := db.columns(s))})
        column, kind = request.column, subject._kind
        if kind in ("json", "binary"):
            raise SettingsError(f"{column} is {kind}, which has many spellings. Name the rows by another column.")
        read = db.value(f"select {subject._text(column)} from {subject._row}")
        if not _is_same(read, request.value, is_a_number=is_number(kind)):
            raise SettingsError(f"The value is not a valid {kind}, as {column} of {table} is.")
        subject._copies = {store: subject._copy(store) for store in subject.stores}
        return subject

    @cached_property
    def has_rows(self) -> bool:
        return bool(self.columns) and self.count(self.table, HAS_VALUE) > 0

    @cached_property
    def _row(self) -> str:
        """SQL for one row that has the value in its column."""
        db, typed = self._db, "v" if self._kind == "text" else self._db.cast("v", self._kind, or_null=True)
        return f"(select {typed} as {db.quote(self.column)} from {as_rows(db, self._stack, [self.value])}) as given"

    @cached_property
    def _keys(self) -> str:
        """A scratch table with the keys of the raw rows that have the value."""
        raw = self._db.name(self.table)
        return self._scratch(f"select {self._key()} as v from {raw} where {self._has_value(self.table)}")

    @property
    def personal_columns(self) -> list[str]:
        """The other texts of a row, such as a name. A key of several columns is no person's own, so it has none."""
        others = (name for name, kind in self.columns.items() if kind == "text" and "__" not in name)
        return [name for name in others if len(self.key) == 1 and name not in (*SYSTEM_COLUMNS, *self.key, self.column)]

    def tells_them_apart(self, text: str) -> bool:
        """Whether their `personal_columns`, which nobody else has, show that another row under their key is theirs.

        Under a key such as a seat, a short text may be the seat's own.
        """
        return is_telling(text) or (self.key == ("id",) and bool(text.strip("\x1f")))

    def is_theirs(self, store: Relation, *, by_key: bool) -> str:
        """A condition that is never NULL."""
        return f"({self._has_value(store)} or {self._has_key(store)})" if by_key else self._has_value(store)

    def count(self, store: Relation, condition: str) -> int:
        """Of the rows that have the value or the key. The condition is on HAS_VALUE and HAS_KEY."""
        return int(self._db.value(f"select count(*) from {self._copies[store]} where {condition}"))

    def found(self, text: str, used: Collection[str], condition: str) -> set[str]:
        """What an expression over the `used` columns gives for the rows that meet a condition, as that of `count`."""
        selects = [f"select {text} as v from {self._copies[store]} where {condition}" for store in self._having(used)]
        if condition == HAS_VALUE and set(used) == {self.column}:  # A model may have a row that has left the stores.
            selects.append(f"select {text} as v from {self._row}")
        return {value for (value,) in self._db.rows(" union ".join(selects)) if value} if selects else set()

    def _values(
        self, text: str, used: frozenset[str], condition: str, apart_from: str | None = None
    ) -> tuple[set[str], set[str]]:
        """Splits what is `found` into what no other row gives, and the rest. `apart_from` widens what is theirs."""
        if not (values := self.found(text, used, condition)):
            return set(), set()
        db, among, counts = self._db, f"{text} in (select v from {as_rows(self._db, self._stack, values)})", []
        for store in self._having(used):
            counts.append(f"select {text} as v, 1 as n from {db.name(store)} where {among}")
            counts.append(f"select {text}, -1 from {self._copies[store]} where {among} and ({apart_from or condition})")
        query = f"select v from ({' union all '.join(counts)}) as counts group by v having sum(n) > 0"
        shared = {value for (value,) in db.rows(query)} if counts else set()
        return values - shared, shared

    def texts(self) -> list[str]:
        """The longest texts that only their rows have, but for the value. They are telling."""
        db, found = self._db, set()
        for name in (name for name in text_columns(self.columns) if name not in SYSTEM_COLUMNS):
            found |= self.values(db.as_text(db.quote(name), self.columns[name]), frozenset([name]), "true")[0]
        worded = (text for text in found if is_telling(text) and text.lower() not in (text.upper(), self.value.lower()))
        return sorted(worded, key=lambda text: (len(text), text))[-_MOST_TEXTS:]

    def prepare_memory(self, *, by_key: bool) -> Callable[[], str]:
        """Its result, for a transaction, keeps their rows out of later loads and returns the erasure's id."""
        db, column, personal = self._db, self.column, self.personal_columns
        text, their_rows = joined([self._text(name) for name in personal]), f"{HAS_VALUE} and {HAS_KEY}"
        own, shared = self.values(text, frozenset(personal), their_rows, apart_from=HAS_KEY) if personal else ((), ())

        def remember() -> str:
            value = self._hashes([column], self._row, fold=self.is_folded)
            erasures.remember(db, self.table, [column], "value", value, len(self.value) if self.is_telling else None)
            if self._kind == "text" and not self.is_folded and self.value.lower() != self.value.upper():
                erasures.remember(db, self.table, [column], "case", self._hashes([column], self._row, fold=True))
            for store in self._having([*self.key, column]) if self.key else ():
                under_key = f"{self._copies[store]} where {HAS_KEY}"
                time = db.quote(MODIFIED) if MODIFIED in self._stored[store] else "null"
                erasures.remember(db, self.table, self.key, "key", self._hashes(self.key, under_key, time=time))
                if by_key and column not in self.key:  # The values that they had before.
                    pair, rows = [*self.key, column], f"{under_key} and not {HAS_VALUE} and {self._text(column)} <> ''"
                    erasures.remember(db, self.table, pair, "value", self._hashes(pair, rows))
            if (
                own and not shared and all(map(self.tells_them_apart, own))
            ):  # So it is their row still, if only the value changes.
                same = [*self.key, *personal]
                erasures.remember(db, self.table, same, "value", self._hashes(same, self._copies[self.table]))
            return str(db.value(value))

        return remember

    def key_hashes(self) -> set[str]:
        return {hashed for hashed, _ in self._db.rows(self._hashes(self.key, self._copies[self.table]))}

    def _hashes(self, names: Sequence[str], rows: str, *, fold: bool = False, time: str = "null") -> str:
        """A query for `erasures.remember`."""
        db, kinds = self._db.landing, {name: self.columns.get(name, "text") for name in names}
        hashed = hash_sql(db, erasures.make_secret(db), kinds, fold=fold)
        return f"select {hashed} as keyed_hash, {db.cast(time, 'timestamp')} as newest_file from {rows}"

    def _having(self, columns: Collection[str]) -> list[Relation]:
        return [store for store, stored in self._stored.items() if stored.keys() >= set(columns)]

    def _copy(self, store: Relation) -> str:
        has_value, has_key = self._has_value(store), self._has_key(store)
        select = f"select *, {has_value} as {HAS_VALUE}, {has_key} as {HAS_KEY} from {self._db.name(store)}"
        return self._scratch(f"select * from ({select}) as flagged where {HAS_VALUE} or {HAS_KEY}")

    def _scratch(self, select: str) -> str:
        return self._stack.enter_context(self._db.scratch_table(f"as {select}"))

    def _has_key(self, store: Relation) -> str:
        if not (self.key and store in self._having(self.key)):
            return "false"
        return f"coalesce({self._db.is_among({self._key(): 'text'}, f'select v from {self._keys}')}, false)"

    def _has_value(self, store: Relation) -> str:
        """Also in the `<name>__<type>` that keeps the values which did not fit a new type."""
        db, columns, form = self._db, self._stored[store], "lower({})" if self.is_folded else "{}"
        wanted = f"select {form.format(self._text(self.column))} from {self._row}"
        names = [name for name in columns if name.partition("__")[0] == self.column]
        texts = (form.format(f"coalesce({text_sql(db, db.quote(name), columns[name])}, '')") for name in names)
        return f"({' or '.join(db.is_among({text: 'text'}, wanted) for text in texts) or 'false'})"

    def _key(self) -> str:
        return fingerprint([self._text(name) for name in self.key])

    def _text(self, name: str) -> str:
        return text_sql(self._db, self._db.quote(name), self.columns.get(name, "text"))


def _is_same(read: str | None, given: str, *, is_a_number: bool) -> bool:
    """Both warehouses round, and 41.7 must not erase 42."""
    try:
        return read is not None and (not is_a_number or Decimal(read) == Decimal(given))
    except InvalidOperation:
        return False
