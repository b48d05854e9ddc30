"""Finds the raw table that a command names as SOURCE.TABLE."""

from rowcall.core.errors import SettingsError
from rowcall.core.names import snake_case
from rowcall.core.relation import Relation
from rowcall.ledger.tables import read_tables
from rowcall.sources.kinds import AnySource
from rowcall.warehouse.interface import Sql


def tables_of(db: Sql, source: AnySource) -> set[Relation]:
    """Gives those that the source has loaded, and those that its settings name."""
    return {table for table, state in read_tables(db).items() if state.source == source.name} | source.declared_tables


def one_table(source: str, name: str, tables: set[Relation]) -> Relation:
    """Picks the source's table of that name, which may have the table's schema in front."""
    spellings = {name.lower(), ".".join(map(snake_case, name.split(".")))}
    named = [table for table in sorted(tables) if spellings & {table.name, _in_full(table)}]
    if len(named) != 1:
        names = ", ".join(map(_in_full, named) if named else sorted({table.name for table in tables})) or "none yet"
        raise SettingsError(f"Name one table of {source}, as {source}.TABLE. Its tables: {names}.")
    return named[0]


def _in_full(table: Relation) -> str:
    return f"{table.schema}.{table.name}"
