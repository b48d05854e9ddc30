"""Finds the tables on which a policy may act, in one statement and without the right to apply any policy."""

from collections.abc import Collection

from rowcall.core.relation import Relation
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.snowflake.dialect import Address, count_tags, information_schema, literal
from rowcall.warehouse.snowflake.policies import masked_columns, parse_definition
from rowcall.warehouse.snowflake.sql import SnowflakeSql


def protected(db: SnowflakeSql, tables: Collection[Relation], *, resolves_tags: bool = False) -> set[Relation]:
    """A tag counts, also one of the schema or the database, since it can bring a masking policy."""
    if not (addresses := {table: db.address(table) for table in sorted(tables)}):
        return set()
    schemas = sorted({address.parent for address in addresses.values()})
    definitions = [f"get_ddl('table', {literal(address.sql)})" for address in addresses.values()]
    try:
        [row] = db.rows(f"select {', '.join([*definitions, *map(count_tags, schemas)])}")
    except WarehouseError as error:
        if "Unsupported feature" not in error.detail:
            raise
        return set()  # An edition without tags has no policies either.
    tagged = {schema for schema, count in zip(schemas, row[len(addresses) :], strict=True) if count}
    found = set()
    for (table, address), definition in zip(addresses.items(), map(parse_definition, row), strict=False):
        may_be_masked = bool(definition.counts["tag"]) or address.parent in tagged
        if may_be_masked and resolves_tags:
            may_be_masked = masked_columns(db, address, "view" if definition.is_view else "table") != set()
        if may_be_masked or definition.counts["policy"]:
            found.add(table)
    return found


def hiding_rows(db: SnowflakeSql, tables: Collection[Relation]) -> set[Relation]:
    """Compares the rows that the role sees with the storage's own count, on which no policy acts."""
    if not (tables := sorted(tables)):
        return set()
    [hidden] = db.rows(f"select {', '.join(_count_hidden(db.address(table)) for table in tables)}")
    return {table for table, count in zip(tables, hidden, strict=True) if (count or 0) > 0}


def _count_hidden(table: Address) -> str:
    named = f"table_schema = {literal(table[-2])} and table_name = {literal(table[-1])}"
    stored = f"select row_count from {information_schema(table.parent.parent)}.tables where {named}"
    return f"({stored}) - (select count(*) from {table.sql})"
