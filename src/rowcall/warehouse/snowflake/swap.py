"""Changes several tables of a schema at once, by clones and swaps.

A swap is the only way to do that, but the schema that it brings in lacks the old one's grants, and whatever in it
Rowcall's role cannot see. So that schema only stands in:

1. Clone the published schema, and put the new tables into the clone: the stand-in.
2. Swap. Readers now see all the new tables.
3. Put the same tables into the original, which nobody is reading. One that must stay the same table gets the rows.
4. Swap back, and drop the stand-in.

Whichever of the two is out of sight has a name of this lease's own. The next holder renames it before tidying up,
so nothing that a worker sends after losing its lease finds a schema to swap.

Readers may use both schemas under either name, so a table enters either with its policies and tags already set.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import uuid4

from rowcall.core.errors import RowcallError
from rowcall.core.names import stored_name
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Placement
from rowcall.warehouse.snowflake.catalog import TABLE, Entry, Schema
from rowcall.warehouse.snowflake.declared import Declarations
from rowcall.warehouse.snowflake.description import Description
from rowcall.warehouse.snowflake.dialect import Address, literal
from rowcall.warehouse.snowflake.grants import grant, read_grants
from rowcall.warehouse.snowflake.in_place import InPlacePlanner, write_in_place
from rowcall.warehouse.snowflake.lease import Lease
from rowcall.warehouse.snowflake.policies import (
    Attachment,
    PolicyError,
    attach,
    read_attachments,
    read_definition,
    schema_tags,
)
from rowcall.warehouse.snowflake.replace import protect
from rowcall.warehouse.snowflake.replacement import Drafts, Replacement
from rowcall.warehouse.snowflake.sql import SnowflakeSql

_ASIDE = re.compile(r"ROWCALL_SWAP_[0-9A-F]{32}_(.+)")
_MARKER = "ROWCALL_STAND_IN"
"""A table that only a stand-in has. It lists the tables that are being changed."""
_ELSEWHERE = "swaps_elsewhere"
"""In the ledger: the schemas of other databases that may have a stand-in. Other stand-ins there are not Rowcall's."""


@dataclass(frozen=True)
class SchemaChange:
    schema: Schema
    tables: list[Replacement] = field(default_factory=list)
    dropped: list[Address] = field(default_factory=list)
    in_place: dict[str, Address] = field(default_factory=dict)
    """Those of the tables that stay the same table in the original, each with the version that has its rows."""

    @property
    def names(self) -> list[str]:
        return [address[-1] for address in (*(table.target for table in self.tables), *self.dropped)]


class Swapper:
    def __init__(self, db: SnowflakeSql, lease: Lease, declarations: Declarations) -> None:
        self._db, self._lease, self._declarations = db, lease, declarations

    @cached_property
    def _elsewhere(self) -> set[Address]:
        return {Address(*parts) for parts in json.loads(self._db.ledger.get_state(self._db, _ELSEWHERE) or "[]")}

    def change(self, changes: Sequence[SchemaChange]) -> None:
        """The swaps of several schemas follow each other at once. If the first is made, so will the others be."""
        self._note_elsewhere(self._elsewhere | {c.schema.address for c in changes if c.schema.address.parent})
        publication = uuid4().hex
        try:
            for change in changes:
                self._prepare_stand_in(change, publication)
            for change in changes:
                self._swap(change.schema.address)
            for change in changes:
                self._restore_original(change.schema.address, {n: change.in_place.get(n) for n in change.names})
        except RowcallError:
            self._lease.renew()  # If it is lost, that is the reason to give.
            with suppress(RowcallError):  # Then the next run does it.
                self.tidy_up()
            raise
        self._note_elsewhere(self._elsewhere - {change.schema.address for change in changes})

    def may_have_leftovers(self) -> bool:
        """Tells from the list of tables, which a session has read anyway."""
        return bool(self._elsewhere) or any(_ASIDE.fullmatch(address[-2]) for address in self._db.objects.entries(""))

    def tidy_up(self, needed: Collection[tuple[str, str]] = ()) -> None:
        """Finishes a publication that was cut off after its first swap, and undoes one that was cut off before.

        One that a policy keeps from finishing stays as it is. That is an error only if its database and schema, as in
        a Relation, are `needed`.
        """
        db, schemas = self._db, self._take_over_asides()
        swapped = {schema: marker for schema in schemas if (marker := self._read_marker(schema))}
        begun = {publication for publication, _ in swapped.values()} - {None}
        for schema in sorted(set(schemas) - swapped.keys()):
            marker = self._read_marker(self._aside(schema))
            if marker and marker[0] in begun:
                self._swap(schema)
                swapped[schema] = marker
            else:
                db.ddl(f"drop schema {self._aside(schema).sql}")
        stuck = set()
        for schema, (_, names) in swapped.items():
            try:
                self._restore_original(schema, names)
            except PolicyError:
                if (_database(schema), schema[-1].lower()) in needed:
                    raise
                stuck.add(schema)
        self._note_elsewhere(self._elsewhere & stuck)

    def _take_over_asides(self) -> list[Address]:
        """Gives the schemas that have one."""
        db, found = self._db, []
        for database in sorted({"", *map(_database, self._elsewhere)}):
            for aside in (each.address for each in db.objects.schemas(database).values()):
                match = _ASIDE.fullmatch(aside[-1])
                if match and ((schema := Address(*aside.parent, match[1])) in self._elsewhere or not database):
                    if aside != self._aside(schema):
                        db.ddl(f"alter schema {aside.sql} rename to {self._aside(schema).sql}")
                    found.append(schema)
        return found

    def _note_elsewhere(self, schemas: set[Address]) -> None:
        if schemas != self._elsewhere:
            self._db.ledger.set_state(self._db, _ELSEWHERE, json.dumps(sorted(schemas)))
            self._elsewhere = schemas

    def _read_marker(self, schema: Address) -> tuple[str | None, dict[str, Address | None]] | None:
        """A stand-in's publication, which release 0.1.0 did not note, and the tables that it changes."""
        if (marker := Address(*schema, _MARKER)) not in self._tables(schema):
            return None
        rows = self._db.arrow(f"select * from {marker.sql}").to_pylist()
        publication = rows[0].get("publication")
        return publication, {
            row["name"] if publication else stored_name(row["name"]): Address(*json.loads(row.get("source") or "[]"))
            or None
            for row in rows
        }

    def _aside(self, schema: Address) -> Address:
        return Address(*schema.parent, stored_name(f"rowcall_swap_{self._lease.token}_") + schema[-1])

    def _prepare_stand_in(self, change: SchemaChange, publication: str) -> None:
        db, schema = self._db, change.schema.address
        aside = self._aside(schema)
        for table in change.tables:
            _require_outside(table.kept, schema, table.target.relation)
        db.execute(f"create {'transient ' if change.schema.is_transient else ''}schema {aside.sql} clone {schema.sql}")
        self._copy_schema_tags(schema, aside, schema)
        sources = {name: literal(json.dumps(change.in_place.get(name, ()))) for name in change.names}
        rows = (
            f"select {literal(n)} as name, '{publication}' as publication, {s} as source" for n, s in sources.items()
        )
        db.execute(f"create transient table {Address(*aside, _MARKER).sql} as {' union all '.join(rows)}")
        for table in change.tables:
            # Only an administrator could give the stand-in future grants, so a new table gets what those would give.
            future = db.future_grants.in_schema(schema, TABLE) if table.old is None else set()
            reading = {each for each in future if each.privilege == "select"}
            table.run(db, {*self._declarations.grants(table.target.relation), *reading}, aside)
        for dropped in change.dropped:
            db.execute(f"drop table if exists {Address(*aside, dropped[-1]).sql}")
        usage = (each for each in read_grants(db, f"schema {schema.sql}") if each.privilege == "usage")
        grant(db, f"schema {aside.sql}", usage)

    def _copy_schema_tags(self, origin: Address, copy: Address, label: Address) -> bool:
        """Sets the tags that the copy lacks. Gives whether any tag reaches its tables from above."""
        own, inherits = schema_tags(self._db, origin)
        if own:
            missing = own - self._tags_of_copy(origin, copy)
            attach(self._db, f"schema {copy.sql}", missing, f"The schema {str(label).lower()}")
        return bool(own) or inherits

    def _tags_of_copy(self, origin: Address, copy: Address) -> set[Attachment]:
        """A tag that lives in a schema is cloned with it, and must not be taken for another."""
        return {
            replace(tag, name=Address(tag.name[0], origin[-1], tag.name[2])) if tag.name[1] == copy[-1] else tag
            for tag in schema_tags(self._db, copy)[0]
        }

    def _keep_late_protection(self, schema: Address, stand_in: Address, original: Address) -> None:
        """Sets on the original the policies and tags that somebody set on the stand-in while it had the name."""
        db = self._db
        has_tags, tables = self._copy_schema_tags(stand_in, original, schema), self._tables(stand_in, original)
        for name in sorted({table[-1] for table in tables}):
            origin, target = Address(*stand_in, name), Address(*original, name)
            if origin not in tables or target not in tables:
                continue
            if (counts := read_definition(db, origin).counts) and counts - read_definition(db, target).counts:
                label = Address(*schema, name).relation
                attachments = read_attachments(db, origin, label)
                _require_outside(attachments, stand_in, label)
                protect(db, target, origin, attachments, label, has_tags_above=has_tags)

    def _restore_original(self, schema: Address, names: Mapping[str, Address | None]) -> None:
        """`names` has the tables that change, each with its version if it is to stay the same table."""
        db, aside = self._db, self._aside(schema)
        tables = self._tables(aside, schema)
        for name, rows in names.items():
            target, shown = Address(*aside, name), Address(*schema, name)
            if shown not in tables:
                db.execute(f"drop table if exists {target.sql}")
                continue
            if rows and target in tables and rows in db.objects.entries(_database(rows.parent)):
                placement = Placement(shown.relation, rows.relation, keeps_identity=True)
                if plan := InPlacePlanner(db).plan(target, rows, placement):
                    write_in_place(db, [plan])
                    grant(db, f"table {target.sql}", self._declarations.grants(shown.relation))
                    continue
            with ExitStack() as stack:
                table = Drafts(db, stack).prepare(target, tables[shown], Description(name), tables, target.relation)
                table.run(db, self._declarations.grants(shown.relation))
        self._keep_late_protection(schema, schema, aside)  # If one cannot be kept, readers stay on the stand-in.
        self._swap(schema)
        self._keep_late_protection(schema, aside, schema)  # One may have come since.
        db.execute(f"drop schema {aside.sql}")

    def _swap(self, schema: Address) -> None:
        self._db.ddl(f"alter schema {self._aside(schema).sql} swap with {schema.sql}")

    def _tables(self, *schemas: Address) -> dict[Address, Entry]:
        entries = self._db.objects.entries(_database(schemas[0]), {schema[-1] for schema in schemas})
        return {address: entry for address, entry in entries.items() if entry.kind == TABLE}


def _database(schema: Address) -> str:
    return str(schema.parent).lower()


def _require_outside(attachments: Collection[Attachment], schema: Address, label: Relation) -> None:
    """The stand-in has a clone of what lives in the schema, which is dropped with the stand-in."""
    for each in sorted(attachments):
        if each.name[1] == schema[-1]:
            raise PolicyError(
                f"The {each.kind} {each.name[-1]} of {label} lives in the published schema, which Rowcall clones. "
                f"Move it to another, with `alter {each.kind} ... rename to`."
            )
