"""Reads and changes what roles may do with a table, a view or a schema."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rowcall.core import progress
from rowcall.core.names import LEDGER, OVERRULED, VERSION_SCHEMA, WORK_PREFIX, quoted
from rowcall.warehouse.interface import Sql, WarehouseError
from rowcall.warehouse.snowflake.catalog import Catalog
from rowcall.warehouse.snowflake.dialect import Address
from rowcall.warehouse.snowflake.policies import current_role

_DEVELOPER = 'role "ROWCALL_DEVELOPER"'
"""infra/snowflake/developers.sql lets it read raw data, and its sandboxes read the ledger."""


class Grant(NamedTuple):
    privilege: str
    grantee: str
    """As SQL, such as `role "READER"`."""
    with_option: bool = False


def read_grants(db: Sql, target: str) -> set[Grant]:
    """`target` is a kind and a name in SQL, such as `view "A"."B"`. Ownership is left out."""
    return _to_roles(db.arrow(f"show grants on {target}").to_pylist())


def grant(db: Sql, target: str, grants: Iterable[Grant]) -> None:
    for each in sorted(grants):
        option = " with grant option" if each.with_option else ""
        try:
            db.execute(f"grant {each.privilege} on {target} to {each.grantee}{option}")
        except WarehouseError as error:
            if not re.search(r"\brole '.*' does not exist", error.detail, re.IGNORECASE):  # It was dropped since.
                raise


def revoke(db: Sql, target: str, grants: Iterable[Grant]) -> None:
    for each in sorted(grants):
        db.execute(f"revoke {each.privilege} on {target} from {each.grantee}")


class FutureGrants:
    """What a new object gets by itself. Each answer is kept for the session."""

    def __init__(self, db: Sql, objects: Catalog) -> None:
        self._db, self._objects = db, objects
        self._rows: dict[str, list[dict[str, Any]]] = {}
        self._closed: set[Address] = set()

    def in_schema(self, schema: Address, kind: str) -> set[Grant]:
        """A schema's own take the place of its database's."""
        return self._read(f"schema {schema.sql}", kind) or self._in_database(schema.parent, kind)

    def close_private_schemas(self) -> None:
        """A database's future grants would open the ledger, working copies and kept versions to its readers."""
        db = self._db
        for database in self._objects.listed:
            readers = self._in_database(self._objects.prefix(database), "schema")
            for name, schema in self._objects.schemas(database).items() if readers else ():
                is_private = name in (LEDGER, VERSION_SCHEMA, OVERRULED) or name.startswith(WORK_PREFIX)
                if is_private and schema.address not in self._closed:
                    if schema.owner == current_role(db):  # A sandbox sees production's.
                        closed = (each for each in readers if (name, each.grantee) != (LEDGER, _DEVELOPER))
                        revoke(db, f"schema {schema.address.sql}", closed)
                    self._closed.add(schema.address)

    def _in_database(self, prefix: Address, kind: str) -> set[Grant]:
        name = prefix.sql or quoted(self._objects.database)
        try:
            return self._read(f"database {name}", kind)
        except WarehouseError:  # Such as a share, in which Rowcall makes nothing.
            progress.say(f"Cannot see the future grants of {name}. Keep them from opening its schemas rowcall_*")
            self._rows[f"database {name}"] = []
            return set()

    def _read(self, container: str, kind: str) -> set[Grant]:
        if container not in self._rows:
            self._rows[container] = self._db.arrow(f"show future grants in {container}").to_pylist()
        return _to_roles(row for row in self._rows[container] if row["grant_on"] == kind.upper())


def _to_roles(rows: Iterable[Mapping[str, Any]]) -> set[Grant]:
    """SHOW GRANTS gives a name as it is stored, and a database role's after that of its database."""
    grants = set()
    for row in rows:
        kind, name = row.get("granted_to") or row["grant_to"], row["grantee_name"]  # Future grants have the second.
        if kind in ("ROLE", "DATABASE_ROLE") and row["privilege"] != "OWNERSHIP":
            parts = [name] if kind == "ROLE" else name.split(".", 1)
            role = ".".join(part if part.startswith('"') else quoted(part) for part in parts)
            grantee = f"{kind.lower().replace('_', ' ')} {role}"
            grants.add(Grant(row["privilege"].lower(), grantee, str(row.get("grant_option")).lower() == "true"))
    return grants
