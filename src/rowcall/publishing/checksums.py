"""Compares working copies and addresses with their recorded checksums, so that a change by hand is never trusted."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

from rowcall.core.digest import digest
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.ledger.checksums import RecordedChecksum, read_checksums
from rowcall.warehouse.interface import CatalogEntry, Sql

Measurement = tuple[int | None, str]
"""A relation's row count, which is None for a view, and its checksum."""


@dataclass
class Checksums:
    """Only `publishing.apply` records a checksum."""

    catalog: dict[Relation, CatalogEntry]
    records: dict[Relation, RecordedChecksum]
    read: Callable[[Relation, CatalogEntry], Measurement]
    databases: Collection[str] = ()
    saved: dict[Relation, RecordedChecksum] = field(default_factory=dict)
    """The records as the ledger has them."""
    measured: dict[Relation, Measurement] = field(default_factory=dict)
    """Each relation is read at most once between two writes."""

    @classmethod
    def of(cls, db: Sql, databases: Collection[str] = ()) -> "Checksums":
        """`databases` are those beside the target's own in which to look."""
        records = {Relation.parse(name): record for name, record in read_checksums(db, "own").items()}
        databases = {*databases, *(relation.database for relation in records)} - {""}
        return cls(db.catalog(databases, records), records, partial(_read, db), databases, dict(records))

    def refresh(self, db: Sql) -> None:
        """Reads the catalog again, after something was written."""
        self.catalog, self.measured = db.catalog(self.databases, self.records), {}

    def measure(self, relation: Relation) -> Measurement:
        if relation not in self.measured:
            self.measured[relation] = self.read(relation, self.catalog[relation])
        return self.measured[relation]

    def recorded(self, relation: Relation) -> str | None:
        """The relation's checksum as Rowcall left it."""
        return self.records[relation].checksum if relation in self.records else None

    def is_intact(self, relation: Relation) -> bool:
        """Whether it has its recorded checksum. It is read only if its change token cannot tell, and then only once."""
        record, entry = self.records.get(relation), self.catalog.get(relation)
        if not (record and record.checksum and entry):
            return False
        if record.is_open or not entry.change_token or entry.change_token != record.change_token:
            if self.measure(relation)[1] != record.checksum:
                return False
            self.records[relation] = replace(record, change_token=entry.change_token, is_open=False)
        return True

    def is_open(self, relation: Relation) -> bool:
        """Whether Rowcall has begun to write to it, so that a change in it is not somebody else's."""
        return relation in self.records and self.records[relation].is_open


def _read(db: Sql, relation: Relation, entry: CatalogEntry) -> Measurement:
    """A view is known by its definition, unless it is a version."""
    if entry.is_view and relation.schema != VERSION_SCHEMA:
        return None, digest(db.describe(relation))
    return db.checksum(db.name(relation))
