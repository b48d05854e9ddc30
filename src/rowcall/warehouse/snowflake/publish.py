"""Publishing by clones and swaps.

A swap is the only way to change several tables at once, but the schema that it brings in lacks the old one's
grants, and whatever in it Rowcall's role cannot see. So that schema only stands in:

1. Clone the published schema, and put the new tables into the clone: the stand-in.
2. Swap. Readers now see all the new tables.
3. Put the same tables into the original, which nobody is reading.
4. Swap back, and drop the stand-in.

Whichever of the two is out of sight has a name of this lease's own. The next holder renames it before tidying up,
so nothing that a worker sends after losing its lease finds a schema to swap.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from rowcall.errors import RowcallError
from rowcall.names import stored_name
from rowcall.warehouse.interface import Relation, Session
from rowcall.warehouse.snowflake.dialect import literal
from rowcall.warehouse.snowflake.lease import Lease

_ASIDE = re.compile(r"rowcall_swap_[0-9a-f]{32}_(.+)")
_MARKER = "rowcall_stand_in"
"""A table that only a stand-in has. It lists the tables that are being changed."""


class Publisher:
    def __init__(self, db: Session, lease: Lease) -> None:
        self._db, self._lease = db, lease

    def publish(self, schema: str, copies: Mapping[str, Relation], dropped: Sequence[str]) -> None:
        self.tidy_up()
        self._db.ddl(f"create schema if not exists {self._db.quote(schema)}")
        try:
            self._prepare_stand_in(schema, copies, dropped)
            self._swap(schema)
            self._restore_original(schema, [*copies, *dropped])
        except RowcallError:
            self._lease.renew()  # If it is lost, that is the reason to give.
            with suppress(RowcallError):  # Then the next run does it.
                self.tidy_up()
            raise

    def tidy_up(self) -> None:
        """Finishes a publication that was cut off after its first swap, and undoes one that was cut off before."""
        db = self._db
        for (name,) in db.rows("select schema_name from information_schema.schemata"):
            if not (match := _ASIDE.fullmatch(name.lower())):
                continue
            schema, marker = match[1], Relation(match[1], _MARKER)
            if match[0] != self._aside(schema):
                db.ddl(f"alter schema {db.quote(match[0])} rename to {db.quote(self._aside(schema))}")
            if marker in db.relations():
                self._restore_original(schema, [table for (table,) in db.rows(f"select name from {db.name(marker)}")])
            else:
                db.ddl(f"drop schema {db.quote(self._aside(schema))}")

    def _aside(self, schema: str) -> str:
        return f"rowcall_swap_{self._lease.token}_{schema}"

    def _prepare_stand_in(self, schema: str, copies: Mapping[str, Relation], dropped: Sequence[str]) -> None:
        db, aside = self._db, self._aside(schema)
        db.execute(f"create schema {db.quote(aside)} clone {db.quote(schema)}")
        for grant in db.arrow(f"show grants on schema {db.quote(schema)}").to_pylist():
            if grant["privilege"] == "USAGE" and grant["granted_to"] in ("ROLE", "DATABASE_ROLE"):
                db.execute(f"grant usage on schema {db.quote(aside)} to {_grantee(grant)}")
        names = " union all ".join(f"select {literal(name)} as name" for name in (*copies, *dropped))
        db.execute(f"create transient table {db.name(Relation(aside, _MARKER))} as {names}")
        self._put(aside, copies, dropped, self._tables(aside, *(origin.schema for origin in copies.values())))

    def _restore_original(self, schema: str, names: Collection[str]) -> None:
        aside = self._aside(schema)
        tables = self._tables(aside, schema)
        copies = {name: Relation(schema, name) for name in names if Relation(schema, name) in tables}
        self._put(aside, copies, [name for name in names if name not in copies], tables)
        self._swap(schema)
        self._db.execute(f"drop schema {self._db.quote(aside)}")

    def _swap(self, schema: str) -> None:
        self._db.ddl(f"alter schema {self._db.quote(self._aside(schema))} swap with {self._db.quote(schema)}")

    def _tables(self, *schemas: str) -> set[Relation]:
        """Those that can be cloned, which views cannot."""
        names = sorted(set(map(stored_name, schemas)))
        rows = self._db.rows(
            "select table_schema, table_name from information_schema.tables where table_type = 'BASE TABLE'"
            f" and is_dynamic = 'NO' and is_iceberg = 'NO' and table_schema in ({', '.join('?' * len(names))})",
            names,
        )
        return {Relation(schema.lower(), name.lower()) for schema, name in rows}

    def _put(self, schema: str, copies: Mapping[str, Relation], dropped: Sequence[str], tables: set[Relation]) -> None:
        """dbt's tables are transient, and so must their clones be."""
        db = self._db
        for name, origin in copies.items():
            # For a new table, COPY GRANTS would bring the mart's grants and shut out the schema's future grants.
            grants = " copy grants" if Relation(schema, name) in tables else ""
            source = db.name(origin)
            content = f" clone {source}{grants}" if origin in tables else f"{grants} as select * from {source}"
            db.execute(f"create or replace transient table {db.name(Relation(schema, name))}{content}")
        for name in dropped:
            db.execute(f"drop table if exists {db.name(Relation(schema, name))}")


def _grantee(grant: Mapping[str, str]) -> str:
    """SHOW GRANTS gives a name as it is stored, and a database role's after that of its database."""
    name, is_account_role = grant["grantee_name"], grant["granted_to"] == "ROLE"
    if not is_account_role:
        name = name.split(".", 1)[-1]
    quoted = name if name.startswith('"') else '"' + name.replace('"', '""') + '"'
    return f"{'role' if is_account_role else 'database role'} {quoted}"
