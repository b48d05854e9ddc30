"""The ledger's record of what readers have, and of the versions and publications that are kept."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.records import read_records, write_records
from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Session

Origin = Literal["built", "taken over", "set aside"]
INPUTS = "inputs"
"""In a publication's cause: a hash of each model and watched source that it rests on, for the next to compare."""
LAST_NUMBER = "last_{}"
"""In `rowcall.state`: the last number that a version, or a publication, was given."""


@dataclass(frozen=True)
class Address:
    """`schema/addresses.sql` explains each field."""

    address: str
    pipeline: str
    node_id: str | None = None
    working_copy: str | None = None
    version_id: int | None = None
    built_at: datetime | None = None
    row_count: int | None = None
    is_adopted: bool = False
    reads: str | None = None
    ungated: str | None = None
    held_reason: str | None = None
    held_rows: int | None = None
    hooks: str | None = None
    is_alone: bool | None = None
    row_keys: str | None = None

    @property
    def relation(self) -> Relation:
        return Relation.parse(self.address)

    @property
    def read_ids(self) -> list[str]:
        return self.reads.split(",") if self.reads else []

    def holding(self, version: "Version | None") -> "Address":
        return replace(
            self, version_id=version.id if version else None, row_count=version.row_count if version else None
        )


@dataclass(frozen=True)
class Version:
    id: int
    name: str
    kept_as: str | None
    definition: str
    checksum: str
    row_count: int | None
    origin: Origin
    code: str | None
    baseline_of: str | None
    kept_at: datetime

    @property
    def rows(self) -> Relation | None:
        return Relation.parse(self.kept_as) if self.kept_as else None


@dataclass(frozen=True)
class Publication:
    id: int
    pipeline: str
    published_at: datetime
    versions: str
    cause: str

    @property
    def version_ids(self) -> dict[str, int]:
        """By address."""
        return dict(json.loads(self.versions))


class PublicationLedger:
    """The three tables, to be changed in memory and saved together."""

    def __init__(self, db: Session) -> None:
        self._db = db
        self.addresses = read_addresses(db)
        self.versions = {version.id: version for version in read_records(db, "versions", Version)}
        self.publications = read_records(db, "publications", Publication)
        self._saved = self._records()
        self._numbers: dict[str, int] = {}
        """The last that were given out, as far as they are not saved yet."""

    def next_number(self, kind: Literal["version", "publication"], in_use: Iterable[int] = ()) -> int:
        """None is given out twice, also once what had it is gone: the ledger may still name it."""
        last = self._numbers.get(kind) or int(get_state(self._db, LAST_NUMBER.format(kind)) or 0)
        self._numbers[kind] = max([last, *in_use]) + 1
        return self._numbers[kind]

    def _records(self) -> tuple[list[Address], list[Version], list[Publication]]:
        return list(self.addresses.values()), list(self.versions.values()), list(self.publications)

    def save(self) -> None:
        before, after = self._saved, self._records()
        if before != after:
            with self._db.joined_transaction():
                write_records(self._db, "addresses", "address", before[0], after[0])
                write_records(self._db, "versions", "id", before[1], after[1])
                write_records(self._db, "publications", "id", before[2], after[2])
                for kind, number in self._numbers.items():
                    set_state(self._db, LAST_NUMBER.format(kind), str(number))
            self._saved, self._numbers = after, {}


def read_addresses(db: Session) -> dict[Relation, Address]:
    return {address.relation: address for address in read_records(db, "addresses", Address)}


def left_behind(db: Session) -> list[str]:
    """Says what readers still have of models that have left the project. A whole pipeline that has left is one line."""
    entries = read_addresses(db).values()
    living = {entry.pipeline for entry in entries if entry.node_id}
    frozen: dict[str, list[Address]] = {}
    for entry in (entry for entry in entries if not entry.node_id):
        is_alone = entry.is_alone or entry.pipeline in living
        frozen.setdefault(entry.address if is_alone else entry.pipeline, []).append(entry)
    return [
        f"{listed([entry.address for entry in gone])} of the pipeline {gone[0].pipeline} "
        f"{'is' if len(gone) == 1 else 'are'} no longer built, and readers still see the old rows. "
        f"`rowcall drop {shlex.quote(name)}` drops that, or with `--keep-tables` lets it go."
        for name, gone in frozen.items()
    ]
