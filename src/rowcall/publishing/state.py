"""The stored state from which plans are made: the ledger's record of publications, and what the tables hold."""

from collections.abc import Collection
from dataclasses import dataclass, field

from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.ledger.publications import PublicationLedger, Version
from rowcall.publishing.checksums import Checksums
from rowcall.warehouse.interface import CatalogEntry, Session


@dataclass
class State:
    """Planning only reads it. `publishing.apply` keeps it in step with what it writes."""

    ledger: PublicationLedger
    checksums: Checksums
    shared_storage: dict[Relation, set[Relation]] = field(default_factory=dict)
    """The versions that are views, each with the tables that hold its rows."""

    @classmethod
    def of(cls, db: Session, databases: Collection[str] = ()) -> "State":
        """Reads it, and leaves out each version whose rows are gone."""
        ledger, checksums = PublicationLedger.of(db), Checksums.of(db, databases)
        shares = any(table.schema == VERSION_SCHEMA and entry.is_view for table, entry in checksums.catalog.items())
        state = cls(ledger, checksums, db.version_storage() if shares else {})
        ledger.versions = {id: v for id, v in ledger.versions.items() if state.storage(v) <= state.catalog.keys()}
        return state

    @property
    def catalog(self) -> dict[Relation, CatalogEntry]:
        return self.checksums.catalog

    def is_table(self, relation: Relation) -> bool:
        return relation in self.catalog and not self.catalog[relation].is_view

    def storage(self, version: Version) -> set[Relation]:
        """Every relation that a version's rows are read from."""
        return {version.rows, *self.shared_storage.get(version.rows, ())} if version.rows else set()

    def has_rows_of(self, relation: Relation, version: Version | None) -> bool:
        """Compares the two tables as they are now, since another release of the warehouse may give other checksums."""
        if not (version and version.rows and relation in self.catalog and version.rows in self.catalog):
            return False
        return self.checksums.measure(relation) == self.checksums.measure(version.rows)
