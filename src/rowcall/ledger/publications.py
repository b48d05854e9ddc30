"""The ledger's record of what readers have, and of the versions and publications that are kept."""

import json
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.records import read_records, write_records
from rowcall.ledger.state import get_state, set_state, tick
from rowcall.warehouse.interface import Sql

Origin = Literal["built", "taken over", "set aside"]
INPUTS = "inputs"
"""In a publication's cause: a hash of each model and watched source that it rests on, for the next to compare."""
MEASURES = "measures"
"""In a publication's cause: by node, how many `seconds` it took to build, and the `anomalies` found in or above it."""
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

    def __str__(self) -> str:
        return f"version {self.id} of {self.name}"


@dataclass(frozen=True)
class Publication:
    id: int
    pipeline: str
    published_at: datetime
    versions: str
    cause: str

    @property
    def version_ids(self) -> dict[str, int]:
        """The id of the version at each address."""
        return dict(json.loads(self.versions))


_Records = tuple[list[Address], list[Version], list[Publication]]


@dataclass
class PublicationLedger:
    """The three tables, to be changed in memory and saved together."""

    addresses: dict[Relation, Address] = field(default_factory=dict)
    versions: dict[int, Version] = field(default_factory=dict)
    publications: list[Publication] = field(default_factory=list)
    _saved: _Records = field(default_factory=lambda: ([], [], []))
    _numbers: dict[str, int] = field(default_factory=dict)
    """The last that were given out, as far as they are not saved yet."""

    @classmethod
    def of(cls, db: Sql) -> "PublicationLedger":
        versions = {version.id: version for version in read_records(db, "versions", Version)}
        ledger = cls(read_addresses(db), versions, read_records(db, "publications", Publication))
        ledger._saved = ledger._records()
        return ledger

    def at(self, address: Relation) -> Version | None:
        """The version that readers should have at an address."""
        entry = self.addresses.get(address)
        return self.versions.get(entry.version_id) if entry and entry.version_id else None

    def baseline(self, working_copy: Relation) -> Version | None:
        """The last good version of a stateful model's working copy."""
        return next((v for v in self.versions.values() if v.baseline_of == str(working_copy)), None)

    def version_for(self, table: Relation) -> Version | None:
        """The version that an address or a working copy should hold."""
        return self.at(table) or self.baseline(table)

    def last_publication(self, pipeline: str) -> Publication | None:
        return next((each for each in reversed(self.publications) if each.pipeline == pipeline), None)

    def unrecorded(self) -> dict[str, dict[str, int]]:
        """The versions of each pipeline whose readers have something else than its last publication."""
        pipelines: dict[str, dict[str, int]] = {}
        for address in self.addresses.values():
            if address.node_id and address.version_id in self.versions and address.version_id:
                pipelines.setdefault(address.pipeline, {})[address.address] = address.version_id
        lasts = {name: self.last_publication(name) for name in pipelines}
        return {
            name: pipelines[name] for name, last in lasts.items() if not last or last.version_ids != pipelines[name]
        }

    def set_baseline(self, working_copy: Relation, version: Version | None) -> None:
        if old := self.baseline(working_copy):
            self.versions[old.id] = replace(old, baseline_of=None)
        if version:
            self.versions[version.id] = replace(version, baseline_of=str(working_copy))

    def add_publication(self, db: Sql, pipeline: str, ids: Mapping[str, int], cause: Mapping[str, object]) -> None:
        id = self.next_number(db, "publication", (each.id for each in self.publications))
        self.publications.append(Publication(id, pipeline, tick(db), json.dumps(ids), json.dumps(cause)))

    def discard(self, versions: Collection[int], publications: Collection[int]) -> None:
        self.versions = {id: version for id, version in self.versions.items() if id not in versions}
        self.publications = [each for each in self.publications if each.id not in publications]

    def next_number(self, db: Sql, kind: Literal["version", "publication"], in_use: Iterable[int] = ()) -> int:
        """None is given out twice, also once what had it is gone: the ledger may still name it."""
        last = self._numbers.get(kind) or int(get_state(db, LAST_NUMBER.format(kind)) or 0)
        self._numbers[kind] = max([last, *in_use]) + 1
        return self._numbers[kind]

    @property
    def has_changes(self) -> bool:
        return self._saved != self._records()

    def save(self, db: Sql) -> None:
        before, after = self._saved, self._records()
        if before != after:
            with db.joined_transaction():
                write_records(db, "addresses", "address", before[0], after[0])
                write_records(db, "versions", "id", before[1], after[1])
                write_records(db, "publications", "id", before[2], after[2])
                for kind, number in self._numbers.items():
                    set_state(db, LAST_NUMBER.format(kind), str(number))
            self._saved, self._numbers = after, {}

    def _records(self) -> _Records:
        return list(self.addresses.values()), list(self.versions.values()), list(self.publications)


def inputs_first(entries: Sequence[Address]) -> dict[Address, list[Address]]:
    """Gives each entry with those of the others that it reads, in an order in which a view follows its inputs."""
    of_node = {entry.node_id: entry for entry in entries}
    inputs = {entry: [of_node[id] for id in entry.read_ids if id in of_node] for entry in entries}
    try:
        order = list(TopologicalSorter(inputs).static_order())
    except CycleError:  # Views of two publications read each other, and cannot both be right.
        order = sorted(entries, key=lambda entry: bool(entry.reads))
    return {entry: inputs[entry] for entry in order}


def read_addresses(db: Sql) -> dict[Relation, Address]:
    return {address.relation: address for address in read_records(db, "addresses", Address)}


def left_behind(db: Sql) -> list[str]:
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
