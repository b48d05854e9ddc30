"""Copies a table or view to another name with all that was declared on it, from the catalog's own DDL."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any

from msgspec import json

from rowcall.core.relation import Relation
from rowcall.warehouse.dialect import with_schemas
from rowcall.warehouse.duckdb import version_store
from rowcall.warehouse.duckdb.dialect import literal
from rowcall.warehouse.duckdb.sql import IN_DATABASE, DuckDBSql
from rowcall.warehouse.duckdb.statements import Token, tokenize
from rowcall.warehouse.interface import CatalogEntry, Placement

_SUSPENDED = re.compile(r", CHECK\(\('rowcall_foreign_key ([0-9a-f]+)' IS NOT NULL\)\)")
"""A foreign key that cannot hold where the table now is. It comes back in a copy that has its parent beside it."""


@dataclass(frozen=True)
class Definition:
    """The ledger keeps it as JSON."""

    name: str
    body: str | None = None
    """What follows the name in its CREATE statement. None for a table that is just its rows."""
    generated: list[str] = field(default_factory=list)
    indexes: list[tuple[str, str]] = field(default_factory=list)
    """Each statement, before and after the table's name."""
    comment: str | None = None
    column_comments: dict[str, str] = field(default_factory=dict)


def describe(
    db: DuckDBSql, relation: Relation, schemas: Mapping[str, str] | None = None, *, as_table: bool = False
) -> str:
    definition = _read(db, relation)
    if as_table:
        definition = replace(definition, body=None)
    elif schemas and definition.body:
        definition = replace(definition, body=with_schemas(definition.body, schemas, db.quote))
    return json.encode(definition).decode()


def _read(db: DuckDBSql, relation: Relation) -> Definition:
    def rows(columns: str, function: str, name: str = "table_name") -> list[tuple[Any, ...]]:
        return sorted(db.listed(relation, function, columns, name), key=lambda row: row[0] or "")

    [(name, sql, comment)] = rows("table_name, sql, comment", "duckdb_tables") or rows(
        "view_name, sql, comment", "duckdb_views", "view_name"
    )
    columns = rows("column_name, comment, is_generated", "duckdb_columns")
    create = _around_name(sql, "TABLE", "VIEW")
    return Definition(
        name,
        _SUSPENDED.sub(lambda key: bytes.fromhex(key[1]).decode(), create[1]) if create else None,
        [column for column, _, is_generated in columns if is_generated],
        [index for (text,) in rows("sql", "duckdb_indexes") if (index := _around_name(text, "ON"))],
        comment,
        {column: text for column, text, _ in columns if text},
    )


def _around_name(statement: str, *keywords: str) -> tuple[str, str] | None:
    """Gives the text before and after the name that follows the first of these keywords, if there is one."""
    tokens = tokenize(statement)
    if not (first := next((place + 1 for place, token in enumerate(tokens) if token.text in keywords), None)):
        return None
    return statement[: tokens[first].start], statement[tokens[_end_of_name(tokens, first)].end :]


def _end_of_name(tokens: Sequence[Token], first: int) -> int:
    """Gives the place of the last part of a name with dots."""
    return _end_of_name(tokens, first + 2) if tokens[first + 1].text == "." else first


def publish(
    db: DuckDBSql, placements: Sequence[Placement], dropped: Sequence[Relation] = (), *, together: bool
) -> None:
    _place(db, placements, dropped, keeps_references=True)


def restore(db: DuckDBSql, placements: Sequence[Placement], dropped: Sequence[Relation] = ()) -> None:
    _place(db, placements, dropped, keeps_references=False)


def _place(
    db: DuckDBSql, placements: Sequence[Placement], dropped: Sequence[Relation], *, keeps_references: bool
) -> None:
    """A transaction can write to one database, so each has its own."""
    db.keep_order()  # A mart may be sorted on purpose.
    for database in dict.fromkeys(relation.database for relation in (*(p.target for p in placements), *dropped)):
        with db.transaction():
            here = [placement for placement in placements if placement.target.database == database]
            _place_in(db, database, here, [r for r in dropped if r.database == database], keeps_references)


def _place_in(
    db: DuckDBSql, database: str, placements: list[Placement], dropped: list[Relation], keeps_references: bool
) -> None:
    """DuckDB drops no table that a foreign key points at, so the tables that hold such keys are made again too."""
    catalog = db.catalog([database])
    referrers = _referrers(db, database)
    new = {
        each.target: (each.rows, read_definition(each.target, each.definition))
        for each in placements
        if each.target in referrers or not _patch(db, each, catalog)
    }
    replaced = {*new, *dropped}
    going = [relation for relation in replaced if relation in catalog]
    aside: list[Relation] = []
    for relation in going:
        for other in referrers.get(relation, set()).difference(going):
            going.append(other)
            aside.append(copy := Relation(other.schema, f"rowcall_aside_{len(aside)}", database))
            db.execute(f"create table {db.name(copy)} as from {db.name(other)}")
            new[other] = (copy, _read(db, other))
    for relation in TopologicalSorter({r: referrers.get(r, set()) for r in going}).static_order():
        db.execute(f"drop {'view' if catalog[relation].is_view else 'table'} {db.name(relation)}")
    tables = {target: definition for target, (rows, definition) in new.items() if rows}
    present = {relation for relation, entry in catalog.items() if not entry.is_view} - replaced | tables.keys()
    parents = {target: _parents(target, definition) & tables.keys() - {target} for target, definition in tables.items()}
    for target in (*TopologicalSorter(parents).static_order(), *(view for view in new if view not in tables)):
        create(db, target, *new[target], present if keeps_references else set())
    for copy in aside:
        db.execute(f"drop table {db.name(copy)}")


def _patch(db: DuckDBSql, placement: Placement, catalog: Mapping[Relation, CatalogEntry]) -> bool:
    """Writes only the rows that differ, and proves the result. False if the table must be replaced."""
    target, rows, checksum = placement.target, placement.rows, placement.target_checksum
    if not (
        rows and checksum and version_store.has_log(rows, catalog) and target in catalog and not catalog[target].is_view
    ):
        return False
    definition = read_definition(target, placement.definition)
    if definition.generated or _parents(target, definition) or definition != _read(db, target):
        return False
    return version_store.patch(db, target, checksum, rows) and db.checksum(db.name(target))[1] == placement.checksum


def read_definition(target: Relation, text: str | None) -> Definition:
    return json.decode(text, type=Definition) if text else Definition(target.name)


def rows_alone(definition: Definition) -> Definition:
    """A table with its comments, and without constraints, defaults and indexes."""
    return replace(definition, body=None, generated=[], indexes=[])


def _referrers(db: DuckDBSql, database: str) -> dict[Relation, set[Relation]]:
    rows = db.rows(
        "select lower(schema_name), lower(referenced_table), list(lower(table_name)) from duckdb_constraints()"
        f" where {IN_DATABASE} and constraint_type = 'FOREIGN KEY' and referenced_table <> table_name group by all",
        [database],
    )
    return {
        Relation(schema, parent, database): {Relation(schema, name, database) for name in names}
        for schema, parent, names in rows
    }


def _foreign_keys(table: Relation, body: str) -> Iterator[tuple[Relation, slice, slice]]:
    """Gives each foreign key's parent, and where the clause with its comma and the parent's name stand in the body."""
    tokens = tokenize(body) if "FOREIGN KEY" in body else []
    words = [token.text for token in tokens]
    for place in (place for place, pair in enumerate(pairwise(words)) if pair == ("FOREIGN", "KEY")):
        comma = place - (3 if words[place - 2] == "CONSTRAINT" else 1)
        last = _end_of_name(tokens, first := words.index("REFERENCES", place) + 1)
        end = words.index(")", last) if words[last + 1] == "(" else last
        name = words[last][1:-1].replace('""', '"') if words[last][0] == '"' else words[last]
        parent = replace(table, name=name.lower())  # A foreign key cannot leave its schema.
        yield parent, slice(tokens[comma].start, tokens[end].end), slice(tokens[first].start, tokens[last].end)


def _parents(table: Relation, definition: Definition) -> set[Relation]:
    return {parent for parent, _, _ in _foreign_keys(table, definition.body or "")}


def _with_parents(db: DuckDBSql, table: Relation, body: str, parents: Collection[Relation]) -> str:
    """Points the foreign keys to `parents` at the table's own schema, and suspends the others."""
    for parent, clause, name in reversed(list(_foreign_keys(table, body))):
        if parent in parents:
            body = body[: name.start] + db.name(replace(parent, database="")) + body[name.stop :]
        else:
            suspended = f", CHECK(('rowcall_foreign_key {body[clause].encode().hex()}' IS NOT NULL))"
            body = body[: clause.start] + suspended + body[clause.stop :]
    return body


def create(
    db: DuckDBSql,
    target: Relation,
    rows: Relation | None,
    definition: Definition,
    parents: Collection[Relation] = (),
) -> None:
    """Only the foreign keys to `parents` are in force."""
    name = db.name(replace(target, name=definition.name) if definition.name.lower() == target.name else target)
    db.execute(f"create schema if not exists {db.schema_name(target)}")
    if rows is None:
        db.execute(f"create view {name}{definition.body}")
    elif definition.body is None:
        db.execute(f"create table {name} as from {db.name(rows)}")
    else:
        db.execute(f"create table {name}{_with_parents(db, target, definition.body, parents)}")
        generated = f"exclude ({', '.join(map(db.quote, definition.generated))})" if definition.generated else ""
        db.execute(f"insert into {name} select * {generated} from {db.name(rows)}")
    for start, end in definition.indexes:
        db.execute(f"{start}{name}{end}")
    comments = {f"column {name}.{db.quote(column)}": text for column, text in definition.column_comments.items()}
    for what, text in {f"{'table' if rows else 'view'} {name}": definition.comment, **comments}.items():
        if text:
            db.execute(f"comment on {what} is {literal(text)}")
