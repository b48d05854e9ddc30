"""Knows each working copy and address by what it holds, so that what Rowcall did not build is never trusted."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from rowcall.core.digest import digest
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.ledger.checksums import RecordedChecksum, read_checksums, write_checksums
from rowcall.warehouse.interface import Session


class Seals:
    """Only `save`, `open` and `close` write to the ledger."""

    def __init__(self, db: Session, databases: Collection[str] = ()) -> None:
        self._db = db
        self._checksums = {Relation.parse(name): checksum for name, checksum in read_checksums(db, "own").items()}
        self._databases = {*databases, *(relation.database for relation in self._checksums)} - {""}
        self.refresh()

    def refresh(self) -> None:
        """Call it when something was written."""
        self.catalog = self._db.catalog(self._databases)
        self._seen: dict[Relation, tuple[int | None, str]] = {}

    def look(self, relation: Relation) -> tuple[int | None, str]:
        """A table's row count and its checksum. A view is known by its definition, unless it is a version."""
        if relation not in self._seen:
            db, is_view = self._db, self.catalog[relation].is_view and relation.schema != VERSION_SCHEMA
            self._seen[relation] = (None, digest(db.describe(relation))) if is_view else db.checksum(db.name(relation))
        return self._seen[relation]

    def know(self, relation: Relation, row_count: int | None, checksum: str) -> None:
        """Spares `look` the reading of a table that was just copied."""
        self._seen[relation] = row_count, checksum

    def checksum(self, relation: Relation) -> str | None:
        """As Rowcall left it."""
        return self._checksums[relation].checksum if relation in self._checksums else None

    def is_intact(self, relation: Relation) -> bool:
        sealed, entry = self._checksums.get(relation), self.catalog.get(relation)
        if not (sealed and sealed.checksum and entry):
            return False
        if sealed.is_open or not entry.change_token or entry.change_token != sealed.change_token:
            if self.look(relation)[1] != sealed.checksum:
                return False
            self._checksums[relation] = replace(sealed, change_token=entry.change_token, is_open=False)
        return True

    def are_all_intact(self) -> bool:
        return all(self.is_intact(relation) for relation in list(self._checksums))

    def is_open(self, relation: Relation) -> bool:
        """Whether a change in it is Rowcall's own doing."""
        return relation in self._checksums and self._checksums[relation].is_open

    def open(self, relations: Iterable[Relation], *, is_outdated: bool = False) -> None:
        """Call it before they are changed. One that `is_outdated` is not intact even while it stays as it is."""
        for relation in relations:
            checksum = None if is_outdated else self.checksum(relation)
            self._checksums[relation] = RecordedChecksum(
                "own", str(relation), str(relation), None, checksum, is_open=True
            )
        self.save()

    def reopen(self, checksums: Mapping[Relation, str | None]) -> None:
        """Takes back `is_outdated`: these are intact if they still have these checksums."""
        for relation, checksum in checksums.items():
            self._checksums[relation] = replace(self._checksums[relation], checksum=checksum)

    def close(self, relations: Iterable[Relation]) -> None:
        """Takes them as they are."""
        for relation in relations:
            if entry := self.catalog.get(relation):
                checksum = self.look(relation)[1]
                self._checksums[relation] = RecordedChecksum(
                    "own", str(relation), str(relation), entry.change_token, checksum
                )
            else:
                self._checksums.pop(relation, None)
        self.save()

    def keep_only(self, relations: Collection[Relation]) -> None:
        self._checksums = {
            relation: checksum for relation, checksum in self._checksums.items() if relation in relations
        }
        self.save()

    def save(self) -> None:
        write_checksums(self._db, "own", self._checksums.values())
