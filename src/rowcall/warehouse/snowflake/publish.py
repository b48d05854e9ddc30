"""Puts tables and views at their addresses: tables in place or by clones, and several clones at once by a swap."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from rowcall.core import progress
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import DeltaBase, Placement, WarehouseError
from rowcall.warehouse.snowflake.catalog import TABLE, Entry, Schema, by_relation
from rowcall.warehouse.snowflake.declared import Declarations
from rowcall.warehouse.snowflake.description import Description
from rowcall.warehouse.snowflake.dialect import Address, literal
from rowcall.warehouse.snowflake.grants import grant
from rowcall.warehouse.snowflake.in_place import InPlace, InPlacePlanner, write_in_place
from rowcall.warehouse.snowflake.policies import PolicyError, current_role, read_definition
from rowcall.warehouse.snowflake.replacement import Drafts, Replacement, successor
from rowcall.warehouse.snowflake.sql import SnowflakeSql
from rowcall.warehouse.snowflake.swap import SchemaChange, Swapper

_MOST_BYTES_COPIED = 1 << 30
"""Beyond this, a swap's many statements cost less than copying the rows."""


def publish(
    db: SnowflakeSql, placements: Sequence[Placement], dropped: Sequence[Relation] = (), *, together: bool
) -> None:
    """Nothing that readers see changes until every replacement is prepared.

    Views follow the tables, one by one: Snowflake makes none until what it reads is at its address.
    """
    db.require_no_transaction()
    assert db.lease, "Only a write session publishes."
    db.forget_columns()
    declarations = Declarations(db)
    swapper = Swapper(db, db.lease, declarations)
    if swapper.may_have_leftovers():
        swapper.tidy_up({_schema_of(relation) for relation in (*(p.target for p in placements), *dropped)})
    in_place, entries = _in_place(db, placements, dropped, together=together)
    if len(in_place) == len(placements) and not dropped:
        described = {each.target: Description.parse(each.definition, each.target) for each in placements}
        declarations.change(described, (), entries)
        _write_in_place(db, in_place, declarations)
        declarations.link(described)
        return
    site = _Site.read(db, placements, dropped)
    for entry in site.going:
        if read_definition(db, entry.address).counts:
            raise PolicyError(
                f"{entry.address.relation} has a policy or a tag, and its mart is gone. A mart that took its place "
                f"would be published without them. Drop the {entry.kind}, once that is as you want it."
            )
    with ExitStack() as stack:
        replacements = site.prepare(Drafts(db, stack))
        described = {each.target.relation: each.description for each in replacements}
        declarations.change(described, dropped, by_relation(site.entries))
        is_enough = all(each.kind != TABLE or each.target in in_place for each in replacements) and not site.going
        changes = site.swaps(replacements, in_place) if together and not is_enough else []
        if changes:
            swapper.change(changes)
        done = {Address(*change.schema.address, name) for change in changes for name in change.names}
        _write_in_place(db, {target: each for target, each in in_place.items() if target not in done}, declarations)
        for each in replacements:
            if each.target not in done and each.target not in in_place:
                each.run(db, declarations.grants(each.target.relation))
        _drop(db, (entry for entry in site.going if entry.address not in done))
    declarations.link(described)


def _in_place(
    db: SnowflakeSql, placements: Sequence[Placement], dropped: Sequence[Relation], *, together: bool
) -> tuple[dict[Address, InPlace], dict[Relation, Entry]]:
    """Chooses the tables that stay. Also gives the entries of their databases.

    A table that dbt makes anew is copied in place only to change at once with others, and if all of those can be.
    """
    databases = {relation.database for each in placements for relation in (each.target, each.rows) if relation}
    entries = {relation: entry for name in databases for relation, entry in db.objects.relations(name).items()}
    tables = [each for each in placements if each.rows]
    pairs = {
        each: (old.address, rows.address)
        for each in tables
        if (old := entries.get(each.target)) and each.rows and (rows := entries.get(each.rows))
        if old.kind == rows.kind == TABLE and old.address[-1] == Description.parse(each.definition, each.target).name
        if old.owner == current_role(db) or each.keeps_identity
    }
    size = sum(entries[each.rows].bytes for each in pairs if each.rows and not each.keeps_identity)
    is_worth_it = size <= _MOST_BYTES_COPIED or any(each.keeps_identity for each in pairs)
    copies_all = together and not dropped and len(pairs) == len(tables) > 1 and is_worth_it
    pairs = {each: pair for each, pair in pairs.items() if copies_all or each.keeps_identity}
    db.ahead.read_ddl([address for pair in pairs.values() for address in pair])
    planner = InPlacePlanner(db)
    plans = {each: plan for each, pair in pairs.items() if (plan := planner.plan(*pair, each))}
    is_whole = len(plans) == len(tables)
    return {plan.target: plan for each, plan in plans.items() if is_whole or each.keeps_identity}, entries


def _write_in_place(db: SnowflakeSql, tables: Mapping[Address, InPlace], declarations: Declarations) -> None:
    if tables:
        write_in_place(db, list(tables.values()))
    for target in tables:
        grant(db, f"table {target.sql}", declarations.grants(target.relation))


def restore(db: SnowflakeSql, placements: Sequence[Placement], dropped: Sequence[Relation] = ()) -> None:
    """What a failed build set on a working copy goes with it, policies and tags too."""
    db.require_no_transaction()
    site = _Site.read(db, placements, dropped)
    with ExitStack() as stack:
        for each in site.prepare(Drafts(db, stack, keeps_protection=False)):
            each.run(db)
    _drop(db, site.going)


def create_version(db: SnowflakeSql, copy: Relation, origin: Relation, since: DeltaBase | None = None) -> None:
    """A clone shares its storage by itself, so `since` is of no use."""
    rows, own = db.objects.relations(origin.database).get(origin), db.objects.relations()
    if rows and rows.kind == TABLE and any(relation.schema == copy.schema for relation in own):
        address, kind = db.address(copy), "transient table" if rows.is_transient else TABLE
        db.future_grants.close_private_schemas()  # A kill may have come right after one was made.
        clone = f"create or replace {kind} {address.sql} clone {rows.address.sql}"
        db.unseen_ddl(clone, may_wait=origin.schema != VERSION_SCHEMA)  # A copy of a version is edited at once.
        db.objects.add(replace(rows, address=address, change_token=None))
        db.ahead.note_clone(address, rows.address)
        return
    site = _Site.read(db, [Placement(copy, origin)], ())
    db.future_grants.close_private_schemas()
    with ExitStack() as stack:
        site.prepare(Drafts(db, stack, keeps_protection=False))[0].run(db)


def prune_versions(db: SnowflakeSql, copies: Collection[Relation]) -> None:
    unnamed = (table for table in db.relations().difference(copies) if table.schema == VERSION_SCHEMA)
    with db.side_by_side():
        for table in sorted(unnamed):
            db.save_journal()  # The ledger must have let go of it.
            db.unseen_ddl(f"drop table if exists {db.name(table)}", may_wait=True)
            db.objects.remove(db.address(table))


def read_ahead(db: SnowflakeSql, built: Collection[Relation], addresses: Collection[Relation]) -> None:
    databases = {relation.database for relation in (*built, *addresses)}
    entries = {relation: entry for name in databases for relation, entry in db.objects.relations(name).items()}
    tables = [entries[relation].address for relation in (*built, *addresses) if relation in entries]
    schemas = {VERSION_SCHEMA, *(address.schema for address in addresses)}
    db.ahead.read_ddl(tables, sorted({entry.address.parent for at, entry in entries.items() if at.schema in schemas}))
    db.ahead.read_ddl(tables)  # An edition without tags has refused the first.
    stored = [db.name(each) for each in built if each in entries and entries[each].kind == TABLE]
    db.ahead.summarise(stored)
    if addresses:
        db.ahead.read_each([f"show grants on table {table}" for table in stored])


def written_rows(db: SnowflakeSql, table: Relation) -> str | None:
    return db.streams.written_rows(db.name(table))


def track_changes(db: SnowflakeSql, table: Relation, checksum: str | None, key: Collection[str]) -> None:
    db.streams.track(db.name(table), checksum, key)


@dataclass(frozen=True)
class _Site:
    """What stands in the schemas that placements read and write."""

    _db: SnowflakeSql
    _placements: Sequence[Placement]
    _schemas: dict[tuple[str, str], Schema]
    entries: dict[Address, Entry]
    going: list[Entry]

    @classmethod
    def read(cls, db: SnowflakeSql, placements: Sequence[Placement], dropped: Sequence[Relation]) -> Self:
        """Makes the schemas of the targets where they are missing."""
        targets = {_schema_of(placement.target) for placement in placements}
        wanted = defaultdict(set)
        for database, schema in {*targets, *map(_schema_of, [*dropped, *(p.rows for p in placements if p.rows)])}:
            wanted[database].add(schema)
        used: dict[tuple[str, str], Schema] = {}
        entries: dict[Address, Entry] = {}
        for database, names in sorted(wanted.items()):
            schemas = db.objects.schemas(database)
            if missing := sorted(name for name in names - schemas.keys() if (database, name) in targets):
                for name in missing:
                    db.ddl(
                        f"create schema if not exists {Address(*db.objects.prefix(database), *Address.of(name)).sql}"
                    )
                schemas = db.objects.schemas(database)
            if unusable := [name for name in missing if name not in schemas]:
                raise WarehouseError(
                    f"The role {current_role(db)} may not use the schema {unusable[0]}, which another role has made. "
                    "Grant it USAGE, CREATE TABLE and CREATE VIEW there."
                )
            found = {(database, name): schemas[name] for name in names & schemas.keys()}
            used |= found
            entries |= db.objects.entries(database, {s.address[-1] for s in found.values()}) if found else {}
        relations = by_relation(entries)
        return cls(db, placements, used, entries, [relations[each] for each in dropped if each in relations])

    def prepare(self, drafts: Drafts) -> list[Replacement]:
        """Tables first, and views in their order."""
        relations, prepared = by_relation(self.entries), []
        for placement in sorted(self._placements, key=lambda placement: placement.rows is None):
            if placement.rows and placement.rows not in relations:
                raise WarehouseError(f"{placement.rows} is gone, so {placement.target} cannot be made from it.")
            description = Description.parse(placement.definition, placement.target)
            target = Address(*self._schemas[_schema_of(placement.target)].address, description.name)
            self._finish_change_of_kind(target)
            rows = relations[placement.rows] if placement.rows else None
            prepared.append(drafts.prepare(target, rows, description, self.entries, placement.target))
        return prepared

    def swaps(self, replacements: Sequence[Replacement], in_place: Mapping[Address, InPlace]) -> list[SchemaChange]:
        """For each schema that can be swapped, the plain tables that change in it."""
        changes = {schema.address: SchemaChange(schema) for _, schema in sorted(self._schemas.items())}
        for each in replacements:
            if each.kind == TABLE and not each.changes_kind:
                changes[each.target.parent].tables.append(each)
            if each.target in in_place:
                changes[each.target.parent].in_place[each.target[-1]] = in_place[each.target].rows
        for entry in self.going:
            if entry.kind == TABLE:
                changes[entry.address.parent].dropped.append(entry.address)
        return [change for change in changes.values() if change.names and self._is_own(change.schema)]

    def _is_own(self, schema: Schema) -> bool:
        """Only its owner can swap a schema. What another role wrote to its own table on the stand-in would be lost."""
        db = self._db
        tables = [e for address, e in self.entries.items() if address.parent == schema.address and TABLE in e.kind]
        for owner in sorted({schema.owner, *(table.owner for table in tables)} - {current_role(db)}):
            if not db.value(f"select is_role_in_session({literal(owner)})"):
                name = str(schema.address).lower()
                progress.say(
                    f"Replacing the tables of {name} one by one, since the role {owner} owns it or one of them"
                )
                return False
        return True

    def _finish_change_of_kind(self, target: Address) -> None:
        """Finishes a change that was cut off. Once the old relation is dropped, only its successor has its grants."""
        if not (left := self.entries.pop(successor(target), None)):
            return
        if target in self.entries:
            _drop(self._db, [left])
        else:
            self._db.ddl(f"alter {left.kind} {left.address.sql} rename to {target.sql}")
            self.entries[target] = Entry(target, left.kind, left.is_transient, left.owner, None)


def _schema_of(relation: Relation) -> tuple[str, str]:
    return relation.database, relation.schema


def _drop(db: SnowflakeSql, entries: Iterable[Entry]) -> None:
    for entry in entries:
        db.ddl(f"drop {entry.kind} if exists {entry.address.sql}")
