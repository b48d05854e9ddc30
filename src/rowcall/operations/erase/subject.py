"""The rows that a command names: where they lie as they were loaded, and how they are remembered."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches

from rowcall.config.project import Project
from rowcall.core.column_types import is_number
from rowcall.core.errors import SettingsError
from rowcall.core.names import ROW_ID, SYSTEM_COLUMNS, snake_case
from rowcall.ledger import erasures
from rowcall.ledger.tables import read_tables
from rowcall.operations.erase.texts import as_rows, is_telling
from rowcall.raw.erased import hash_sql, text_sql
from rowcall.raw.history import stored_history
from rowcall.raw.loading import loading_table
from rowcall.raw.overruled import overruled_table
from rowcall.sources.kinds import open_source
from rowcall.warehouse.interface import Relation, Session


@dataclass(frozen=True)
class Request:
    source: str
    table: Relation
    key: tuple[str, ...]
    column: str
    value: str = field(repr=False)

    @property
    def command(self) -> str:
        """Without the value."""
        return f"erase {self.source}.{self.table.name} --where {self.column}=..."


def read_request(project: Project, db: Session, name: str, where: str) -> Request:
    """No error quotes `where`, since a mistyped one may be all value."""
    source_name, _, table_name = name.partition(".")
    column, has_value, value = where.partition("=")
    source = open_source(project, source_name)
    if not (has_value and column.strip() and value.strip()):
        raise SettingsError("Name the rows as `--where COLUMN=VALUE`, with a value that is not empty.")
    if not source.flow:
        raise SettingsError(
            f"Another tool loads {source_name}, and Rowcall writes to no table of it. Delete the rows in that tool."
        )
    own = {table for table, state in read_tables(db).items() if state.source == source_name} | source.declared_tables
    own -= {stored_history(db, table) for table in own}  # It is erased with its table.
    wanted = ".".join(map(snake_case, table_name.split(".")))
    named = [table for table in sorted(own) if wanted in (table.name, _in_full(table))]
    if len(named) != 1:
        names = ", ".join(map(_in_full, named) if named else sorted({table.name for table in own})) or "none yet"
        raise SettingsError(f"Name one table of {source_name}, as {source_name}.TABLE. Its tables: {names}.")
    [table], column = named, snake_case(column)
    columns = [name for name in db.columns(table) if name not in SYSTEM_COLUMNS and "__" not in name]
    if columns and column not in columns:
        close = get_close_matches(column, columns, 1)
        hint = f"Is it {close[0]}?" if close else f"Its columns: {', '.join(columns)}."
        raise SettingsError(f"{table} has no column of that name. {hint}")
    if not columns and column not in source.declared_columns.get(table, {column}):
        raise SettingsError(f"{table} has not been loaded yet, and its `columns` have none of that name.")
    return Request(source_name, table, (), column, value.strip(" "))


def _in_full(table: Relation) -> str:
    return f"{table.schema}.{table.name}"


class Subject:
    """Good as long as the stack. Its `stores` are the raw table and the tables beside it that have its rows."""

    def __init__(self, db: Session, stack: ExitStack, request: Request) -> None:
        self._db, self.table, self.column, self.value = db, request.table, request.column, request.value
        self.columns = db.columns(self.table)
        self.history = stored_history(db, self.table)
        stores = (self.table, overruled_table(request.source, self.table.name), self.history, loading_table(self.table))
        self.stores = [table for table in stores if table and db.columns(table)]
        self._kind = kind = self.columns.get(self.column, "text")
        self.key = request.key if self.columns.keys() >= set(request.key) else ()
        self.keys = [key for key in ((self.column,), self.key, (ROW_ID,)) if key and self.columns.keys() >= set(key)]
        self.is_telling = kind in ("text", "integer") and is_telling(self.value)
        self.given = as_rows(db, stack, [self.value])
        typed = "v" if kind == "text" else db.cast("v", kind, or_null=True)
        self._row = f"(select {typed} as {db.quote(self.column)} from {self.given}) as given"
        self._wanted = f"select {self._text(self.column)} from {self._row}"
        if kind in ("json", "binary"):
            raise SettingsError(f"{self.column} is {kind}, which has many spellings. Name the rows by another column.")
        if not _is_same(db.value(self._wanted), self.value, is_a_number=is_number(kind)):
            raise SettingsError(f"The value is not a valid {kind}, as {self.column} of {self.table} is.")

    def is_theirs(self, store: Relation) -> str:
        """A condition that is never NULL: it has the value, or the key of a raw row that has it."""
        if not (self.key and self._db.columns(store).keys() >= set(self.key)):
            return self._has_value(store)
        key = " || chr(31) || ".join(f"coalesce({self._text(name)}, '')" for name in self.key)
        keys = f"select {key} from {self._db.name(self.table)} where {self._has_value(self.table)}"
        return f"({self._has_value(store)} or {key} in ({keys}))"

    def only_theirs(self, value: str, used: Collection[str]) -> str:
        """A query for what an expression gives, as `v`, on the erased rows and on no other. It reads `used`."""
        db = self._db
        stores = [table for table in self.stores if db.columns(table).keys() >= set(used)]
        rows = [(f"select {value} as v from {db.name(table)} where", self.is_theirs(table)) for table in stores]
        theirs = [f"{select} {condition}" for select, condition in rows]
        if set(used) == {self.column}:  # A snapshot may have the value of a row that has since changed.
            theirs.append(f"select {value} as v from {self._row}")
        others = "".join(f" except {select} not {condition}" for select, condition in rows)
        return f"select distinct v from ({' union all '.join(theirs)}) as theirs where v is not null{others}"

    def remember(self) -> None:
        db, secret = self._db, erasures.make_secret(self._db)
        value = f"select {hash_sql(db, secret, {self.column: self._kind})} as keyed_hash from {self._row}"
        erasures.remember(db, self.table, [self.column], value, len(self.value) if self.is_telling else None)
        if self.key:
            hashed = hash_sql(db, secret, {name: self.columns[name] for name in self.key})
            keys = f"select {hashed} as keyed_hash from {db.name(self.table)} where {self._has_value(self.table)}"
            erasures.remember(db, self.table, self.key, keys)

    def _has_value(self, store: Relation) -> str:
        """Also in the `<name>__<type>` that keeps the values which did not fit a new type."""
        db, columns = self._db, self._db.columns(store)
        names = [name for name in columns if name.partition("__")[0] == self.column]
        texts = (f"coalesce({text_sql(db, db.quote(name), columns[name])}, '')" for name in names)
        return f"({' or '.join(f'{text} in ({self._wanted})' for text in texts) or 'false'})"

    def _text(self, name: str) -> str:
        return text_sql(self._db, self._db.quote(name), self.columns.get(name, "text"))


def _is_same(read: str | None, given: str, *, is_a_number: bool) -> bool:
    """Both warehouses round, and 41.7 must not erase 42."""
    try:
        return read is not None and (not is_a_number or Decimal(read) == Decimal(given))
    except InvalidOperation:
        return False
