"""Puts tables and views at their addresses: tables by clones, and several at once by a swap of their schema."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from rowcall.core import progress
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import DeltaBase, Placement, WarehouseError
from rowcall.warehouse.snowflake.catalog import TABLE, Entry, Schema, by_relation
from rowcall.warehouse.snowflake.declared import Declarations
from rowcall.warehouse.snowflake.description import Description
from rowcall.warehouse.snowflake.dialect import Address, literal
from rowcall.warehouse.snowflake.policies import PolicyError, current_role, read_definition
from rowcall.warehouse.snowflake.replacement import Drafts, Replacement, successor
from rowcall.warehouse.snowflake.sql import SnowflakeSql
from rowcall.warehouse.snowflake.swap import SchemaChange, Swapper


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
    swapper.tidy_up({_schema_of(relation) for relation in (*(p.target for p in placements), *dropped)})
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
        changes = site.swaps(replacements) if together else []
        if changes:
            swapper.change(changes)
        done = {Address(*change.schema.address, name) for change in changes for name in change.names}
        for each in replacements:
            if each.target not in done:
                each.run(db, declarations.grants(each.target.relation))
        _drop(db, (entry for entry in site.going if entry.address not in done))
    declarations.link(described)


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
    site = _Site.read(db, [Placement(copy, origin)], ())
    db.future_grants.close_private_schemas()  # A kill may have come right after one was made.
    with ExitStack() as stack:
        site.prepare(Drafts(db, stack, keeps_protection=False))[0].run(db)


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

    def swaps(self, replacements: Sequence[Replacement]) -> list[SchemaChange]:
        """For each schema that can be swapped, the plain tables that change in it."""
        changes = {schema.address: SchemaChange(schema) for _, schema in sorted(self._schemas.items())}
        for each in replacements:
            if each.kind == TABLE and not each.changes_kind:
                changes[each.target.parent].tables.append(each)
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
