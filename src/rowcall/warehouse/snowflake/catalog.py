"""The databases, schemas, tables and views that the role sees, in the letter case in which Snowflake stores them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from rowcall.core.names import stored_name
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Sql
from rowcall.warehouse.snowflake.dialect import Address, information_schema

TABLE, VIEW = "table", "view"


@dataclass(frozen=True)
class Entry:
    address: Address
    kind: str
    """As in its DROP statement. Only a plain `table` can be cloned."""
    is_transient: bool
    owner: str
    change_token: str | None
    row_count: int = 0
    bytes: int = 0
    is_clustered: bool = False


@dataclass(frozen=True)
class Schema:
    address: Address
    is_transient: bool
    owner: str


class Catalog:
    """A `database` is as in a Relation: in lower case, and empty for the session's own."""

    def __init__(self, db: Sql) -> None:
        self._db = db
        self._addresses: dict[str, dict[Relation, Address]] = {}
        """The addresses in each database that was listed."""
        self._outdated: set[str] = set()
        self._listings: dict[str, dict[Address, Entry]] = {}
        self._schemas: dict[str, dict[str, Schema]] = {}
        """These two hold until the session changes something, or lends the warehouse to dbt."""

    @cached_property
    def database(self) -> str:
        """The name of the session's own, as Snowflake stores it."""
        return str(self._db.value("select current_database()"))

    @property
    def listed(self) -> list[str]:
        """The session's own database, and each other that it has looked into."""
        return sorted({"", *self._addresses})

    def is_listed(self, database: str) -> bool:
        return database in self._addresses

    def outdate(self) -> None:
        """Another program may have made tables."""
        self._outdated = set(self._addresses)
        self.forget_listings()

    def forget_listings(self) -> None:
        self._listings, self._schemas = {}, {}

    def add(self, entry: Entry) -> None:
        """Notes a table that this session has made, by a statement that has changed nothing else."""
        self._listings.get(entry.address.relation.database, {})[entry.address] = entry
        self.remember(entry.address)

    def remove(self, address: Address) -> None:
        self._listings.get(address.relation.database, {}).pop(address, None)

    def address(self, relation: Relation) -> Address:
        database = relation.database
        if database in self._outdated or (database and database not in self._addresses):
            self.relations(database)
        known = self._addresses.get(database, {}).get(relation)
        return known or Address(*self.prefix(database), *Address.of(relation.schema, relation.name))

    def remember(self, address: Address) -> None:
        """Notes a table or view that this session has made."""
        self._addresses.get(address.relation.database, {})[address.relation] = address

    def prefix(self, database: str) -> Address:
        """What stands before the name of a schema."""
        if not database:
            return Address()
        return Address(self._databases[database][0] if database in self._databases else stored_name(database))

    def relations(self, database: str = "") -> dict[Relation, Entry]:
        entries = by_relation(self.entries(database)) if not database or database in self._databases else {}
        self._addresses[database] = {relation: entry.address for relation, entry in entries.items()}
        self._outdated.discard(database)
        return entries

    def entries(self, database: str, schemas: Collection[str] = ()) -> dict[Address, Entry]:
        """In these schemas, by their stored names, or else in all."""
        if database not in self._listings and not schemas:
            self._listings[database] = self._read_entries(database, ())
        if database not in self._listings:
            return self._read_entries(database, schemas)
        return {at: entry for at, entry in self._listings[database].items() if not schemas or at[-2] in schemas}

    def _read_entries(self, database: str, schemas: Collection[str]) -> dict[Address, Entry]:
        prefix = self.prefix(database)
        where = f"in ({', '.join('?' * len(schemas))})" if schemas else "<> 'INFORMATION_SCHEMA'"
        rows = self._db.rows(
            "select table_schema, table_name, table_type, is_dynamic, is_iceberg, is_transient, table_owner,"
            f" clustering_key, created, last_altered, row_count, bytes from {information_schema(prefix)}.tables"
            f" where table_schema {where} and table_type <> 'TEMPORARY TABLE'",
            sorted(schemas),
        )
        is_shared = bool(database) and self._databases.get(database, ("", False))[1]
        entries = {}
        for schema, name, table_type, is_dynamic, is_iceberg, is_transient, owner, clustering, *changes in rows:
            kind = "dynamic table" if is_dynamic == "YES" else "iceberg table" if is_iceberg == "YES" else table_type
            kind = kind.lower().removeprefix("base ")
            # The rows of any other kind can change with no statement on it.
            has_token = kind in (TABLE, VIEW) and changes[1] is not None and not is_shared
            token = " ".join(map(str, changes)) if has_token else None
            address = Address(*prefix, schema, name)
            size = changes[2] or 0, changes[3] or 0
            entries[address] = Entry(address, kind, is_transient == "YES", owner or "", token, *size, bool(clustering))
        return entries

    def schemas(self, database: str) -> dict[str, Schema]:
        """By their lower-case names."""
        if database not in self._schemas:
            prefix = self.prefix(database)
            query = f"select schema_name, is_transient, schema_owner from {information_schema(prefix)}.schemata"
            self._schemas[database] = {
                name.lower(): Schema(Address(*prefix, name), is_transient == "YES", owner or "")
                for name, is_transient, owner in sorted(self._db.rows(query), key=lambda row: row[0], reverse=True)
            }
        return self._schemas[database]

    @cached_property
    def _databases(self) -> dict[str, tuple[str, bool]]:
        """Each stored name, and whether the database is a share."""
        rows = self._db.rows("select database_name, type from information_schema.databases")
        return {name.lower(): (name, kind == "IMPORTED DATABASE") for name, kind in sorted(rows, reverse=True)}


def by_relation(entries: dict[Address, Entry]) -> dict[Relation, Entry]:
    """Of names that differ only in case, the one that needs no quotes comes last, and wins."""
    return {address.relation: entries[address] for address in sorted(entries, reverse=True)}
