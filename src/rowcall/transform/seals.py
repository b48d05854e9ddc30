"""Knows each working copy and address by what it holds, so that what Rowcall did not build is never trusted."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from rowcall.core.digest import digest
from rowcall.core.names import KEPT
from rowcall.ledger.stamps import Stamp, read_stamps, write_stamps
from rowcall.warehouse.interface import Relation, Session


class Seals:
    """Only `save`, `open` and `close` write to the ledger."""

    def __init__(self, db: Session, databases: Collection[str] = ()) -> None:
        self._db = db
        self._stamps = {Relation.parse(name): stamp for name, stamp in read_stamps(db, "own").items()}
        self._databases = {*databases, *(relation.database for relation in self._stamps)} - {""}
        self.refresh()

    def refresh(self) -> None:
        """Call it when something was written."""
        self.catalog = self._db.catalog(self._databases)
        self._seen: dict[Relation, tuple[int | None, str]] = {}

    def look(self, relation: Relation) -> tuple[int | None, str]:
        """A table's row count and its stamp. A view is known by its definition, unless it is a version."""
        if relation not in self._seen:
            db, is_view = self._db, self.catalog[relation].is_view and relation.schema != KEPT
            self._seen[relation] = (None, digest(db.describe(relation))) if is_view else db.stamp(db.name(relation))
        return self._seen[relation]

    def know(self, relation: Relation, row_count: int | None, stamp: str) -> None:
        """Spares `look` the reading of a table that was just copied."""
        self._seen[relation] = row_count, stamp

    def stamp(self, relation: Relation) -> str | None:
        """As Rowcall left it."""
        return self._stamps[relation].stamp if relation in self._stamps else None

    def is_intact(self, relation: Relation) -> bool:
        sealed, entry = self._stamps.get(relation), self.catalog.get(relation)
        if not (sealed and sealed.stamp and entry):
            return False
        if sealed.is_open or not entry.write_mark or entry.write_mark != sealed.write_mark:
            if self.look(relation)[1] != sealed.stamp:
                return False
            self._stamps[relation] = replace(sealed, write_mark=entry.write_mark, is_open=False)
        return True

    def are_all_intact(self) -> bool:
        return all(self.is_intact(relation) for relation in list(self._stamps))

    def is_open(self, relation: Relation) -> bool:
        """Whether a change in it is Rowcall's own doing."""
        return relation in self._stamps and self._stamps[relation].is_open

    def open(self, relations: Iterable[Relation], *, is_outdated: bool = False) -> None:
        """Call it before they are changed. One that `is_outdated` is not intact even while it stays as it is."""
        for relation in relations:
            stamp = None if is_outdated else self.stamp(relation)
            self._stamps[relation] = Stamp("own", str(relation), str(relation), None, stamp, is_open=True)
        self.save()

    def reopen(self, stamps: Mapping[Relation, str | None]) -> None:
        """Takes back `is_outdated`: these are intact if they still have these stamps."""
        for relation, stamp in stamps.items():
            self._stamps[relation] = replace(self._stamps[relation], stamp=stamp)

    def close(self, relations: Iterable[Relation]) -> None:
        """Takes them as they are."""
        for relation in relations:
            if entry := self.catalog.get(relation):
                stamp = self.look(relation)[1]
                self._stamps[relation] = Stamp("own", str(relation), str(relation), entry.write_mark, stamp)
            else:
                self._stamps.pop(relation, None)
        self.save()

    def keep_only(self, relations: Collection[Relation]) -> None:
        self._stamps = {relation: stamp for relation, stamp in self._stamps.items() if relation in relations}
        self.save()

    def save(self) -> None:
        write_stamps(self._db, "own", self._stamps.values())
