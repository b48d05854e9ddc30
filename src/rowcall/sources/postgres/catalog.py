"""What Postgres's catalog says of a source's tables, and how each can be synced."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from psycopg import sql
from psycopg.rows import namedtuple_row

from rowcall.config.postgres import PostgresSource, PostgresTable
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.names import snake_case, snake_case_all
from rowcall.core.relation import Relation
from rowcall.ledger.masks import Mask
from rowcall.ledger.postgres import Outline, SyncedColumn
from rowcall.raw.masking.masker import Masker
from rowcall.sources.postgres import catalog_queries as queries
from rowcall.sources.postgres.connection import Connection, connect
from rowcall.sources.postgres.values import Column, scalar_type
from rowcall.warehouse.interface import Landing


@dataclass(frozen=True)
class SourceTable:
    oid: int
    schema: str
    name: str
    relation: Relation
    """Its raw table."""
    columns: tuple[Column, ...] = ()
    """Without the excluded ones."""
    key: tuple[str, ...] = ()
    """Raw names. Empty for a table that gets `_fivetran_id`."""
    excluded: Mapping[str, int] = field(default_factory=dict)
    """Each excluded column's number, which a rename does not change."""
    numbers: Mapping[int, str] = field(default_factory=dict)
    """The names of the other columns, by their numbers."""
    is_logged: bool = False
    """The log tells all its changes, and publishing it harms nobody. Any other table is read and compared."""
    keeps_history: bool = False
    is_partitioned: bool = False
    has_children: bool = False
    """Tables outside the source inherit from it, as TimescaleDB's chunks do. Their rows count as its own."""
    has_foreign_parts: bool = False
    parts: Mapping[int, str] = field(default_factory=dict)
    """The OIDs that hold its rows, each with the transaction that attached it."""
    files: tuple[int, ...] = ()
    """These change when a table is truncated or rewritten."""
    membership: str | None = None
    """Names its entry in the publication, if it has one."""
    shape: str = ""
    """Changes with any DDL that can change rows without a word in the log."""
    outline: Outline = field(default_factory=lambda: Outline(0, (), (), {}, ()))
    with_old_default: frozenset[str] = frozenset()
    """The columns that were added with a default, which the rows of that time took without being written."""
    has_pages: bool = False
    """It can be read by ranges of pages."""
    problem: str | None = None
    """Why it cannot be synced, and how to fix that."""
    is_owned: bool = True
    """Only its owner can add it to a publication."""
    owner_grant: str | None = None
    """The SQL that lets this user act as its owner, unless that would make it a superuser."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def identifier(self) -> sql.Composed:
        is_whole_tree = self.is_partitioned or self.has_children
        return sql.SQL("{}" if is_whole_tree else "only {}").format(sql.Identifier(self.schema, self.name))

    @property
    def own_rows(self) -> sql.Composed:
        """A condition that leaves out the children that are synced by themselves."""
        return sql.SQL("tableoid = any({}::oid[])" if self.has_children else "true").format(list(self.parts))

    @property
    def column_types(self) -> dict[str, ColumnType]:
        return {column.raw_name: column.type for column in self.columns}

    @property
    def key_columns(self) -> list[Column]:
        return [column for column in self.columns if column.raw_name in self.key]

    @property
    def mask(self) -> Mask:
        """Gives its masked columns by their raw names. One that another column's name gives too is not excluded."""
        excluded = frozenset(map(snake_case, self.excluded)) - self.column_types.keys()
        return Mask(excluded, frozenset(column.raw_name for column in self.columns if column.hashed_type))

    def with_masker(self, warehouse: Landing) -> Self:
        """Lets its hashed columns be read."""
        if not self.mask.hashed:
            return self
        masker = Masker.open(warehouse, self.relation, self.mask)
        return replace(self, columns=tuple(replace(column, masker=masker) for column in self.columns))

    def with_text(self, names: Collection[str]) -> Self:
        return replace(self, columns=tuple(replace(c, type="text") if c.name in names else c for c in self.columns))


def list_tables(name: str, url: str, schemas: Collection[str] = ("public",)) -> list[SourceTable]:
    """The tables that a source of this name and url would sync. It changes nothing on the server."""
    source = PostgresSource.model_validate({"url": url, "schemas": schemas})
    with connect(source) as connection, connection.transaction():
        connection.execute("set transaction isolation level repeatable read")
        return describe(connection, name, source)


def describe(
    connection: Connection, name: str, source: PostgresSource, publication: str = "", only: int | None = None
) -> list[SourceTable]:
    ask = partial(_ask, connection)
    query = queries.tables(connection.info.server_version)
    found = ask(query, schemas=source.all_schemas, publication=publication, only=only)
    found = [row for row in found if _is_selected(source, row)]
    oids = [row.oid for row in found]
    attributes, parts = defaultdict(list), defaultdict(list)
    for row in ask(queries.COLUMNS, oids=oids):
        attributes[row.table_oid].append(row)
    tree = ask(queries.PARTS, oids=oids)
    by_themselves = {row.oid for row in tree if row.inherits and source.selects(row.schema, row.name)}
    for row in tree:
        if by_themselves.isdisjoint(row.path):
            parts[row.table_oid].append(row)
    types = {row.oid: row for row in ask(queries.TYPES, oids=oids)}
    tables = [_table(name, source, row, attributes[row.oid], parts[row.oid], types) for row in found]
    return _without_collisions(tables)


def is_altered(connection: Connection, name: str, source: PostgresSource, publication: str, table: SourceTable) -> bool:
    """Whether DDL has touched it since it was described. For a plain table, one small query tells that it has not."""
    columns = table.outline.columns
    if table.parts.keys() == {table.oid} and not any(column.type_versions for column in columns):
        versions = [f"{column.number}:{column.version}" for column in columns]
        found = connection.execute(queries.PLAIN_TABLE.format(oid=table.oid)).fetchone()
        if found and found[:3] == (table.schema, table.name, *table.files) and {*versions} <= {*found[3].split()}:
            return False
    now = [(str(t), t.shape, t.parts, t.files) for t in describe(connection, name, source, publication, table.oid)]
    return now != [(str(table), table.shape, table.parts, table.files)]


def left_out(connection: Connection, source: PostgresSource) -> dict[str, bool]:
    """The tables in the source's schemas that it does not sync, each with whether it is an extension's."""
    rows = _ask(connection, queries.NAMES, schemas=source.all_schemas)
    return {f"{row.schema}.{row.name}": row.is_of_extension for row in rows if not _is_selected(source, row)}


def _ask(connection: Connection, query: str, **parameters: object) -> list[Any]:
    return connection.cursor(row_factory=namedtuple_row).execute(query, parameters).fetchall()


def _is_selected(source: PostgresSource, row: Any) -> bool:
    """An extension's table, such as PostGIS's `spatial_ref_sys`, is synced only if `tables` names it."""
    return source.selects(row.schema, row.name) and (bool(source.tables) or not row.is_of_extension)


def missing_tables(source: PostgresSource, tables: Collection[SourceTable]) -> list[str]:
    """The problems of settings that name what is not there."""
    where = f"the schemas {', '.join(source.schemas)}"
    if not tables and not source.tables:
        return [f"The database has no table in {where}. Check the source's url and `schemas`."]
    present = {spelling for table in tables for spelling in (table.name, str(table))}
    return [
        f"`tables` names {name}, which is no table in {where}. Spell it as Postgres does, or take it out. "
        "Views and single partitions cannot be synced."
        for name in source.tables
        if name not in present
    ]


def _table(
    name: str, source: PostgresSource, row: Any, attributes: list[Any], parts: list[Any], types: Mapping[int, Any]
) -> SourceTable:
    table = SourceTable(
        row.oid,
        row.schema,
        row.name,
        Relation(source.raw_schema(name, row.schema), snake_case(row.name)),
        keeps_history=bool(source.table(row.schema, row.name).history),
        is_partitioned=row.is_partitioned,
        has_children=any(part.inherits for part in parts),
        has_foreign_parts=any(part.is_foreign for part in parts),
        parts={part.oid: part.attached_by for part in parts},
        files=tuple(part.file for part in parts),
        membership=row.membership,
        is_owned=row.is_owner,
        owner_grant=None if row.is_owned_by_superuser else f"GRANT {row.owner} TO {row.me};",
    )
    settings = source.table(row.schema, row.name)
    excluded = {a.name: a.number for a in attributes if _is_named(a.name, settings.exclude_columns)}
    kept = [a for a in attributes if a.name not in excluded]
    hashed = [a.name for a in kept if _is_named(a.name, settings.hash_columns)]
    try:
        snake_case_all([row.name], str(table))
        raw_names = snake_case_all([a.name for a in kept], str(table))
    except RowcallError as error:
        return replace(table, problem=str(error))
    key = [a for a in kept if a.number in (row.key or ())]
    if len(key) != len(row.key or ()) or table.has_children:  # No key holds across children.
        key = []
    is_logged = bool(key) and row.has_identity and all(part.is_logged for part in parts)
    marks = [
        *(row.oid, row.key_index, row.membership),
        [(a.number, a.name, a.version, _type_versions(a.type_oid, types)) for a in kept],
        *hashed,
    ]
    columns, key_names = [_column(a, raw_names[a.name], types) for a in kept], tuple(raw_names[a.name] for a in key)
    columns = [replace(c, type="text", hashed_type=c.type) if c.name in hashed else c for c in columns]
    outlined = tuple(_outlined(a, column, types) for a, column in zip(kept, columns, strict=True))
    identity = f"{row.key_constraint or row.key_index} {row.membership}"  # REINDEX CONCURRENTLY keeps the constraint.
    return replace(
        table,
        columns=tuple(columns),
        key=key_names,
        outline=Outline(row.oid, key_names, outlined, excluded, table.files, identity),
        with_old_default=frozenset(name for part in parts for name in part.with_old_default),
        has_pages=row.reads_pages and not table.has_foreign_parts,
        excluded=excluded,
        numbers={a.number: a.name for a in kept},
        is_logged=is_logged and not any(a.is_generated for a in key),
        shape=hashlib.sha256(repr(marks).encode()).hexdigest()[:24],
        problem=_unknown_columns(row, attributes, settings) or _problem(row, kept),
    )


def _is_named(column: str, names: Collection[str]) -> bool:
    return column in names or snake_case(column) in names


def _unknown_columns(row: Any, attributes: list[Any], settings: PostgresTable) -> str | None:
    """Were such a name passed over, a renamed secret would be stored."""
    for setting, names in (("exclude_columns", settings.exclude_columns), ("hash_columns", settings.hash_columns)):
        if unknown := sorted({name for name in names if not any(_is_named(a.name, [name]) for a in attributes)}):
            return (
                f"`{setting}` names {', '.join(unknown)}, which {row.sql_name} does not have. "
                "If the column was renamed, give its new name; if it was dropped, take it out."
            )
    return None


def _problem(row: Any, kept: list[Any]) -> str | None:
    if not kept:
        return f"{row.sql_name} has no column to sync. Leave it out with `tables`."
    if not (row.may_use_schema and all(a.may_read for a in kept)):
        return (
            f"{row.me} may not read {row.sql_name}. Run: GRANT USAGE ON SCHEMA {row.sql_schema} TO {row.me}; "
            f"GRANT SELECT ON {row.sql_name} TO {row.me};"
        )
    if row.hides_rows:
        return f"Row security would hide rows of {row.sql_name}. Run: ALTER ROLE {row.me} BYPASSRLS;"
    return None


def _column(attribute: Any, raw_name: str, types: Mapping[int, Any]) -> Column:
    def below_domains(oid: int, modifier: int) -> tuple[int, int]:
        while types[oid].base:
            oid, modifier = types[oid].base, types[oid].modifier
        return oid, modifier

    oid, modifier = below_domains(attribute.type_oid, attribute.modifier)
    element = scalar_type(*below_domains(types[oid].element, modifier)) if types[oid].is_array else None
    kind = "json" if element else scalar_type(oid, modifier)
    return Column(attribute.name, raw_name, kind, attribute.type, attribute.type_oid, element, attribute.is_generated)


def _outlined(attribute: Any, column: Column, types: Mapping[int, Any]) -> SyncedColumn:
    def versions(oid: int) -> list[str]:
        own = types[oid].labels or ([] if types[oid].version == "{}{}" else [types[oid].version])
        return [*own, *(version for inner in types[oid].inner for version in versions(inner))]

    return SyncedColumn(
        *(attribute.number, column.name, column.raw_name, column.type, column.type_oid, column.element),
        column.is_generated,
        attribute.version,
        tuple(sorted(versions(column.type_oid))),
        is_hashed=bool(column.hashed_type),
    )


def _type_versions(oid: int, types: Mapping[int, Any]) -> list[str]:
    """Renaming an enum's label, or adding to a composite type, changes how stored values read."""
    return [types[oid].version, *(v for inner in types[oid].inner for v in _type_versions(inner, types))]


def _without_collisions(tables: list[SourceTable]) -> list[SourceTable]:
    names = defaultdict(list)
    for table in tables:
        names[table.relation].append(str(table))
    clash = "{} would both become {}. Rename one, or leave it out with `tables`."
    return [
        replace(table, problem=clash.format(" and ".join(names[table.relation]), table.relation))
        if len(names[table.relation]) > 1
        else table
        for table in tables
    ]
