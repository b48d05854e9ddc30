"""Keeps versions as deep clones, and gives a table its new rows in one Delta commit.

A shallow clone would be cheaper, but it breaks when its origin is dropped, and cannot be cloned in turn.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import json

from rowcall.core.digest import digest
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.warehouse.databricks.declared import POLICIES, Declaration, of_kind, read_declarations
from rowcall.warehouse.databricks.merge import merge_differences
from rowcall.warehouse.databricks.sql import SCRATCH, TABLES_AT_ONCE, DatabricksSql, Listed
from rowcall.warehouse.dialect import with_schemas
from rowcall.warehouse.interface import DeltaBase, Placement, Session, WarehouseError
from rowcall.warehouse.row_digest import summarise_all

_TABLE, _VIEW = Listed("MANAGED"), Listed("VIEW", is_delta=False)
_REGISTERED = "registered_tables"


@dataclass(frozen=True)
class Definition:
    """The ledger keeps it as JSON. A table's columns, constraints and properties come with its rows."""

    query: str | None = None
    declared: list[Declaration] = field(default_factory=list)


class DatabricksSession(DatabricksSql, Session):
    sees_all_rows = False
    """The user's word that no row filter or column mask hides anything from Rowcall."""

    @cached_property
    def _declared(self) -> dict[Relation, set[Declaration]]:
        return {}

    def forget(self) -> None:
        super().forget()
        self._declared.clear()

    def claim(self) -> None:
        """Marks the catalog as this ledger's, before the first thing is built in it."""
        if (marker := self.ownership.marker) not in self.listed():
            self.write(marker, f"create view if not exists {self.name(marker)} as select 1 as one", _VIEW)
        self.ownership.note()

    def _declarations(self, relations: Collection[Relation]) -> dict[Relation, set[Declaration]]:
        unknown = [each for each in relations if each not in self._declared and each in self.listed(each.database)]
        self._declared.update(read_declarations(self, unknown))
        return {each: self._declared.get(each, set()) for each in relations}

    def protected(self, tables: Collection[Relation], *, resolves_tags: bool = False) -> set[Relation]:
        return {table for table, declared in self._declarations(tables).items() if of_kind(declared, *POLICIES)}

    def hiding_rows(self, tables: Collection[Relation]) -> set[Relation]:
        """Databricks does not tell."""
        return set() if self.sees_all_rows else set(tables)

    def describe(self, relation: Relation, schemas: Mapping[str, str] | None = None, *, as_table: bool = False) -> str:
        found = self._declarations([relation])[relation]
        query = None if as_table else next((each.value for each in of_kind(found, "query")), None)
        declared = found - of_kind(found, "query") if schemas is not None else of_kind(found, "comment")
        return json.encode(
            Definition(query and with_schemas(query, schemas or {}, self.quote), sorted(declared))
        ).decode()

    def read_ahead(self, built: Collection[Relation], addresses: Collection[Relation]) -> None:
        self._declarations([*built, *addresses])
        tables = [self.name(t) for t in built if (each := self.listed(t.database).get(t)) and not each.is_view]
        present = [self.name(address) for address in addresses if address in self.listed(address.database)]
        with suppress(WarehouseError):  # Then each is read by itself, and the one that fails is named.
            types = dict(zip(tables, self.query_types_of([*tables, *present]), strict=False))
            for start in range(0, len(tables), TABLES_AT_ONCE):
                self._summaries |= summarise_all(self, {t: types[t] for t in tables[start : start + TABLES_AT_ONCE]})

    def create_version(self, copy: Relation, origin: Relation, since: DeltaBase | None = None) -> None:
        """Databricks clones no table that has a row filter or a mask."""
        if self.hiding_rows(is_protected := self.protected([origin])):
            raise WarehouseError(
                f"{origin} has a row filter or a column mask, so a copy of it may lack rows or values. Have their "
                "functions show everything to Rowcall's principal, and then set `sees_all_rows: true` beside `catalog`."
            )
        listed, rows = self.listed(origin.database).get(origin, _TABLE), self.name(origin)
        how = f"deep clone {rows}" if listed.has_history and not is_protected else f"as select * from {rows}"
        self.write(copy, f"create or replace table {self.name(copy)} {how}", _TABLE)
        self._declared[copy] = set()
        self._types |= {self.name(copy): self._types[rows]} if rows in self._types else {}

    def prune_versions(self, copies: Collection[Relation]) -> None:
        for table in sorted(self.listed().keys() - {*copies, *self.scratch_tables}):
            if table.schema in (VERSION_SCHEMA, SCRATCH):
                self._drop(table)

    def publish(self, placements: Sequence[Placement], dropped: Sequence[Relation] = (), *, together: bool) -> None:
        """Delta commits one table at a time, so all that can be refused is refused before the first."""
        before = self._declarations([each.target for each in placements])
        definitions = {p.target: json.decode(p.definition or "{}", type=Definition) for p in placements}
        wanted = {target: set(definition.declared) for target, definition in definitions.items()}
        for each in placements:
            self._require_room(each, of_kind(before[each.target] | wanted[each.target], *POLICIES))
        for each in placements:
            self._declared.pop(each.target, None)
            if each.rows:
                self._place_table(each, each.rows, before[each.target], wanted[each.target])
            else:
                self._place_view(each.target, definitions[each.target].query)
        self._declare(wanted, before)
        for relation in dropped:
            self._drop(relation)

    def _require_room(self, placement: Placement, policies: Collection[Declaration]) -> None:
        """A table with a policy is never replaced, so that no reader can have it without."""
        target, rows = placement.target, placement.rows
        if policies and self._is_table(target) and not (rows and self._has_columns_of(target, rows)):
            change = "gives other columns" if rows else "is a view"
            raise WarehouseError(
                f"{target} has a row filter or a column mask, and its model now {change}. Alter the table to match, "
                "or drop it, and build again."
            )

    def _place_table(
        self, placement: Placement, rows: Relation, had: set[Declaration], wanted: set[Declaration]
    ) -> None:
        target, name, source = placement.target, self.name(placement.target), self.name(rows)
        if not self._is_table(target):
            self._drop(target)
            had = set()
        is_new, listed = not self._is_table(target), self.listed(target.database).get(target, _TABLE)
        if of_kind(had | wanted, *POLICIES) or (is_new and of_kind(wanted, "tag")):  # A tag can bring a policy.
            if is_new:
                self.write(target, f"create table {name} like {source}", listed)
            for each in sorted(of_kind(wanted - had, "tag", *POLICIES)):
                self.connection.run(each.statement(self, target, is_view=False))
            sql = f"insert overwrite {name} select * from {source}"
        elif placement.keeps_identity and not is_new and listed.is_delta and self._has_columns_of(target, rows):
            sql = merge_differences(self, name, source, self.query_types(source))
        else:
            sql = f"create or replace table {name} deep clone {source}"
        self.write(target, sql, listed)

    def _place_view(self, target: Relation, query: str | None) -> None:
        """CREATE OR REPLACE VIEW would lose the view's grants."""
        if not query:
            raise WarehouseError(
                f"The query of the view {target} is not known, since Rowcall's principal may not see it."
            )
        is_there = (listed := self.listed(target.database).get(target)) and listed.kind == _VIEW.kind
        if not is_there:
            self._drop(target)
        self.write(target, f"{'alter' if is_there else 'create'} view {self.name(target)} as {query}", _VIEW)

    def _declare(
        self, wanted: Mapping[Relation, set[Declaration]], before: Mapping[Relation, set[Declaration]]
    ) -> None:
        """Gives each what its model declares, and back the grants and tags that others had given it."""
        granted = {
            t: set(json.decode(self.ownership.get(f"granted {t}") or "[]", type=list[Declaration])) for t in wanted
        }
        for target, now in self._declarations([t for t in wanted if wanted[t] or before[t]]).items():
            is_view, own = not self._is_table(target), {each[:3] for each in wanted[target] if each.kind == "tag"}
            others = {each for each in of_kind(before[target], "grant", "tag") - granted[target] if each[:3] not in own}
            for each in sorted((granted[target] & now) - wanted[target]):
                self.connection.run(each.revocation(self, target))
            for each in sorted((wanted[target] | others) - now):
                if not each.column or each.column.lower() in self.columns(target):
                    self.connection.run(each.statement(self, target, is_view=is_view))
                    self._declared.pop(target, None)
            grants = sorted(of_kind(wanted[target], "grant"))
            self.ownership.set(f"granted {target}", json.encode(grants).decode() if grants else "")

    def register(self, tables: Mapping[Relation, str]) -> None:
        known = json.decode(self.ownership.get(_REGISTERED) or "{}", type=dict[str, tuple[str, str]])
        columns = self.landing.columns_of(tables)
        wanted = {str(table): (address, digest(list(columns[table].items()))) for table, address in tables.items()}
        if wanted:
            self.claim()
        for name, (address, _) in known.items():
            if tables.get(table := Relation.parse(name)) != address and self._lies_at(table, address):
                self._drop(table)
        for table, address in sorted(tables.items()):
            listed, name = Listed("EXTERNAL", path=address), self.name(table)
            if table not in self.listed():
                self.write(table, f"create table {name} using delta location {self.literal(address)}", listed)
            elif not self._lies_at(table, address):
                raise WarehouseError(f"{table} is in the catalog, and is not Rowcall's. Rename it, or the source.")
            elif known.get(str(table)) != wanted[str(table)]:
                self.write(table, f"msck repair table {name} sync metadata", listed)
        self.ownership.set(_REGISTERED, json.encode(wanted).decode())
        for table in tables:  # Their files may have changed.
            self.forget_rows_of(table)

    def _lies_at(self, table: Relation, address: str) -> bool:
        return table in self.listed() and (self.listed()[table].path or "").rstrip("/") == address.rstrip("/")

    def _is_table(self, relation: Relation) -> bool:
        listed = self.listed(relation.database).get(relation)
        return bool(listed and listed.kind.startswith(("MANAGED", "EXTERNAL")))

    def _has_columns_of(self, table: Relation, other: Relation) -> bool:
        mine, its = self.query_types_of([self.name(table), self.name(other)])
        return list(mine.items()) == list(its.items())

    def _drop(self, relation: Relation) -> None:
        if listed := self.listed(relation.database).get(relation):
            kind = "materialized view" if listed.kind == "MATERIALIZED_VIEW" else "view" if listed.is_view else "table"
            self.write(relation, f"drop {kind} if exists {self.name(relation)}", None)
            self._declared.pop(relation, None)
