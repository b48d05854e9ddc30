"""What the user has asked to erase, checked."""

from dataclasses import dataclass, field
from difflib import get_close_matches

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.names import data_columns, snake_case
from rowcall.core.relation import Relation
from rowcall.ledger.masks import read_mask
from rowcall.operations.raw_tables import one_table, tables_of
from rowcall.raw.history import stored_history
from rowcall.raw.masking.masker import Masker
from rowcall.sources.kinds import open_source
from rowcall.warehouse.interface import Loading


@dataclass(frozen=True)
class Request:
    source: str
    table: Relation
    key: tuple[str, ...]
    column: str
    value: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.source}.{self.table.name}"

    @property
    def command(self) -> str:
        """Without the value."""
        return f"erase {self.name} --where {self.column}=..."


def read_table(project: Project, db: Loading, name: str) -> tuple[str, Relation]:
    """The source and the raw table that SOURCE.TABLE names."""
    source_name, _, table_name = name.partition(".")
    source = open_source(project, source_name)
    if not source.flow:
        raise SettingsError(
            f"Another tool loads {source_name}, and Rowcall writes to no table of it. Delete the rows in that tool."
        )
    own = tables_of(db, source)
    own -= {stored_history(db, table) for table in own}  # It is erased with its table.
    return source_name, one_table(source_name, table_name, own)


def read_request(project: Project, db: Loading, name: str, where: str) -> Request:
    """No error quotes `where`, since a mistyped one may be all value."""
    column, has_value, value = where.partition("=")
    if not (has_value and column.strip() and value.strip()):
        raise SettingsError("Name the rows as `--where COLUMN=VALUE`, with a value that is not empty.")
    (source_name, table), column = read_table(project, db, name), snake_case(column)
    source = open_source(project, source_name)
    columns = data_columns(db.columns(table))
    if columns and column not in columns:
        close = get_close_matches(column, columns, 1)
        hint = f"Is it {close[0]}?" if close else f"Its columns: {', '.join(columns)}."
        raise SettingsError(f"{table} has no column of that name. {hint}")
    if not columns and column not in source.declared_columns.get(table, {column}):
        raise SettingsError(f"{table} has not been loaded yet, and its `columns` have none of that name.")
    return Request(source_name, table, (), column, _as_stored(db, table, column, value.strip(" ")))


def _as_stored(db: Loading, table: Relation, column: str, value: str) -> str:
    """In a hashed column, rows are named by the value or by its hash."""
    if column not in (mask := read_mask(db, table)).hashed:
        return value
    masker = Masker.of(db, table, mask)
    return value if masker.is_hash(value) else masker.hash(column, value)
