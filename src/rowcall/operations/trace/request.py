"""The table and the rows that a trace is asked for, checked. No error quotes a value."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches

from sqlglot import exp

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.names import raw_schema, snake_case
from rowcall.core.relation import Relation
from rowcall.ledger.publications import read_addresses
from rowcall.ledger.tables import read_tables
from rowcall.lineage.trace.graph import Graph
from rowcall.lineage.trace.row_sets import Column
from rowcall.lineage.trace.search import VALUE, Condition
from rowcall.operations.raw_tables import one_table, tables_of
from rowcall.sources.kinds import open_source
from rowcall.warehouse.interface import Sql, WarehouseError

Values = Sequence[tuple[str, str]]
"""Each column as the user spelled it, with its value as text. An empty text stands for NULL too."""
_READ_FROM_TEXT = ("boolean", "date", "time", "timestamp", "timestamptz")
_MANY_SPELLINGS = ("json", "binary", "vector", "geography", "geometry", "map", "struct")


class InvalidValue(SettingsError):
    """No row of the table can have the value, though a bad row may."""


def find_table(project: Project, graph: Graph, name: str) -> Relation:
    """Gives the model, or the table that models read, which MODEL, SCHEMA.TABLE or SOURCE.TABLE names."""
    db, lower = graph.models.db, name.lower()
    first, _, rest = lower.partition(".")
    sources = {source.lower(): source for source in project.sources}
    read = (*read_tables(db), *graph.enriched, *graph.upstream(graph.entries))
    known = {str(table): table for table in read if table.schema}
    declared = (entry for entry in graph.models.entries.values() if entry.kind == "source")
    known |= {each: e.table for e in declared if e.table for each in (e.name.lower(), str(e.table))}
    known |= {str(at): Relation.parse(e.working_copy) for at, e in read_addresses(db).items() if e.working_copy}
    if rest and first in sources:
        try:
            return one_table(first, name.partition(".")[2], tables_of(db, open_source(project, sources[first])))
        except SettingsError:
            if lower not in known:
                raise
    models = [table for table, model in graph.entries.items() if model.name.lower() == lower]
    if len(models) > 1:
        raise SettingsError(f"Several models are named {lower}. Name one of: {', '.join(map(str, sorted(models)))}.")
    if models or lower in known:
        return models[0] if models else known[lower]
    if lower in sources:
        return one_table(lower, "", tables_of(db, open_source(project, sources[lower])))
    if not (graph.entries or rest):
        raise RowcallError("Nothing has been built yet. Run `rowcall build` first.")
    names = [*(model.name for model in graph.entries.values()), *(each.removeprefix(raw_schema("")) for each in known)]
    close = get_close_matches(lower, names, 1)
    raise SettingsError(f"There is no model or source table {name}.{f' Is it {close[0]}?' if close else ''}")


def column_named(given: str, table: str, columns: Collection[str]) -> str:
    for name in (given.strip().lower(), snake_case(given)):
        if name in columns:
            return name
    close = get_close_matches(given.lower(), list(columns), 1)
    hint = f"Is it {close[0]}?" if close else f"Its columns: {', '.join(columns)}."
    raise SettingsError(f"{table} has no column {given}. {hint}")


def condition(db: Sql, name: str, text: str, column: Column) -> Condition:
    """Reads the text as a value of the column's type. It raises InvalidValue if it is none."""
    if (kind := column.kind).startswith(_MANY_SPELLINGS) or kind.endswith("]"):
        raise SettingsError(f"{name} is {kind}, which has many spellings. Name the rows by another column.")
    if VALUE in text or text.encode(errors="replace").decode() != text:
        raise SettingsError(f"The value for {name} is not valid text.")
    if not text:
        test = f"{VALUE} is null" + (f" or {VALUE} = ''" if kind == "text" else "")
    else:
        test = f"{VALUE} = {db.literal(text) if kind == 'text' else _typed(db, name, text, column)}"
    return Condition(
        name, text, test, exp.column(column.sql[1:-1].replace(column.sql[0] * 2, column.sql[0]), quoted=True)
    )


def _typed(db: Sql, name: str, text: str, column: Column) -> str:
    literal, kind = db.literal(text.strip()), column.kind
    value = db.cast(literal, kind, or_null=True) if kind in _READ_FROM_TEXT else db.cast_leniently(literal, column.type)
    with suppress(WarehouseError, InvalidOperation):
        read = db.value(f"select {db.as_text(value, kind)}")
        # Both warehouses round, and 41.7 must not find 42.
        if read is not None and (kind not in ("integer", "decimal") or Decimal(read) == Decimal(text)):
            return value
    raise InvalidValue(f"The value for {name} is not a valid {column.type.lower() if kind == 'decimal' else kind}.")
