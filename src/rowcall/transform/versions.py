"""Keeps states of tables and views. Publishing, undoing a build and mending what was changed by hand all copy one."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from rowcall.core.digest import digest
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.ledger.publications import Origin, Publication, PublicationLedger, Version
from rowcall.ledger.state import tick, utc_now
from rowcall.transform.seals import Seals
from rowcall.warehouse.interface import DeltaBase, Placement, Session

_LONGEST_NAME = 200


def code_of(node: Node) -> str:
    return digest(node.code, node.declarations)


class Versions(PublicationLedger):
    def __init__(self, db: Session, seals: Seals, schemas: Mapping[str, str]) -> None:
        """`schemas` says what each schema of working copies stands for."""
        super().__init__(db)
        self.seals, self._schemas = seals, schemas
        shares = any(relation.schema == VERSION_SCHEMA and entry.is_view for relation, entry in seals.catalog.items())
        self.parts = db.version_storage() if shares else {}
        self.versions = {id: v for id, v in self.versions.items() if self.storage(v) <= seals.catalog.keys()}

    def storage(self, version: Version) -> set[Relation]:
        """All that its rows are read from."""
        return {version.rows, *self.parts.get(version.rows, ())} if version.rows else set()

    def at(self, address: Relation) -> Version | None:
        """What readers should have there."""
        entry = self.addresses.get(address)
        return self.versions.get(entry.version_id) if entry and entry.version_id else None

    def baseline(self, working_copy: Relation) -> Version | None:
        return next((v for v in self.versions.values() if v.baseline_of == str(working_copy)), None)

    def set_baseline(self, working_copy: Relation, version: Version | None) -> None:
        if old := self.baseline(working_copy):
            self.versions[old.id] = replace(old, baseline_of=None)
        if version:
            self.versions[version.id] = replace(version, baseline_of=str(working_copy))

    def keep(
        self,
        relation: Relation,
        origin: Origin,
        *,
        code: str | None = None,
        as_table: bool = False,
        after: Version | None = None,
        key: Collection[str] = (),
    ) -> Version:
        """`after` is a version that the table has grown from, so that the two may share their storage."""
        db, id = self._db, self._next_id()
        is_view = self.seals.catalog[relation].is_view
        copy = None if is_view and not as_table else Relation(VERSION_SCHEMA, f"{relation.name[:_LONGEST_NAME]}_{id}")
        definition = db.describe(relation, self._schemas if origin == "built" else None, as_table=is_view and as_table)
        since = None
        if after and after.rows and after.definition == definition and not is_view:
            rows, checksum = self.seals.look(relation)
            since = DeltaBase(
                after.rows, after.checksum, checksum, rows or 0, {column.strip('"').lower() for column in key}
            )
        if copy:
            db.create_version(copy, relation, since)
        rows, checksum = db.checksum(db.name(copy)) if copy and is_view else self.seals.look(relation)
        kept_as = str(copy) if copy else None
        self.versions[id] = Version(
            id, str(relation), kept_as, definition, checksum, rows, origin, code, None, utc_now()
        )
        return self.versions[id]

    def keep_changed(self, last: Version, origin: Origin, change: Callable[[Relation], None] | None = None) -> Version:
        """A copy of a version that has rows, as `change` leaves it."""
        assert last.rows
        db, id = self._db, self._next_id()
        copy = Relation(VERSION_SCHEMA, f"{Relation.parse(last.name).name[:_LONGEST_NAME]}_{id}")
        db.create_version(copy, last.rows)
        if change:
            change(copy)
        rows, checksum = db.checksum(db.name(copy))
        facts = (last.definition, checksum, rows, origin, last.code, None, utc_now())
        self.versions[id] = Version(id, last.name, str(copy), *facts)
        return self.versions[id]

    def _next_id(self) -> int:
        """Also above those whose table a kill left without an entry."""
        numbers = (table.name.rpartition("_")[2] for table in self.seals.catalog if table.schema == VERSION_SCHEMA)
        return self.next_number("version", [*self.versions, *(int(each) for each in numbers if each.isdecimal())])

    def keep_built(self, node: Node, *, may_be_the_last: bool) -> Version:
        """The version of its working copy. One that came out as it was needs no other."""
        relation = node.relation
        assert relation
        last = self.baseline(relation) if node.is_stateful else self.at(node.address) if node.address else None
        is_view = self.seals.catalog[relation].is_view
        as_table = is_view and node.promotion == "copy" and node.materialized == "view"
        if may_be_the_last and last and (last.origin, last.code) == ("built", code_of(node)):
            checksum = self._db.checksum(self._db.name(relation))[1] if as_table else self.seals.look(relation)[1]
            if last.checksum == checksum and last.definition == self._db.describe(
                relation, self._schemas, as_table=as_table
            ):
                return last
        after = last if may_be_the_last and node.is_stateful else None
        return self.keep(relation, "built", code=code_of(node), as_table=as_table, after=after, key=node.unique_key)

    def is_held_by(self, relation: Relation, version: Version | None) -> bool:
        """Compares the two tables as they are now, since another release of the warehouse may give other checksums."""
        if not (version and version.rows and relation in self.seals.catalog and version.rows in self.seals.catalog):
            return False
        return self.seals.look(relation) == self.seals.look(version.rows)

    def set_aside(self, relation: Relation) -> Version:
        checksum = self.seals.look(relation)[1]
        same = (
            v
            for v in self.versions.values()
            if (v.origin, v.name, v.checksum) == ("set aside", str(relation), checksum)
        )
        version = next(same, None) or self.keep(relation, "set aside")
        self.save()
        return version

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

    def record(self, pipeline: str, version_ids: Mapping[str, int], cause: Mapping[str, object]) -> Publication:
        id = self.next_number("publication", (each.id for each in self.publications))
        self.publications.append(Publication(id, pipeline, tick(self._db), json.dumps(version_ids), json.dumps(cause)))
        return self.publications[-1]

    def prune(self, most: int) -> None:
        """Leaves the last publications of each pipeline, and as many of what was set aside from each table.

        A table that has a baseline keeps as many of its versions, to which `rowcall unload` can take it back.
        """
        pipelines = {address.pipeline for address in self.addresses.values()}
        kept = [each for name in pipelines for each in [p for p in self.publications if p.pipeline == name][-most:]]
        self.publications = sorted(kept, key=lambda publication: publication.id)
        aside = [version for version in self.versions.values() if version.origin == "set aside"]
        tracked = {version.baseline_of for version in self.versions.values()}
        past = [version for version in self.versions.values() if version.name in tracked and version not in aside]
        needed = {
            *(v.id for name in tracked for v in [v for v in past if v.name == name][-most:]),
            *(id for publication in kept for id in publication.version_ids.values()),
            *(address.version_id for address in self.addresses.values()),
            *(version.id for version in self.versions.values() if version.baseline_of),
            *(v.id for name in {v.name for v in aside} for v in [v for v in aside if v.name == name][-most:]),
        }
        self.versions = {id: version for id, version in self.versions.items() if id in needed}
        self.save()
        self.drop_unused()

    def drop_unused(self) -> None:
        """Also what a kill left without an entry."""
        self._db.prune_versions({version.rows for version in self.versions.values() if version.rows})

    def make_whole(self, copies: Collection[Relation]) -> None:
        """Gives these versions, and those that share storage with them, tables of their own."""
        self.drop_unused()
        self._db.unshare_versions(copies)
        self.drop_unused()
        self.parts = self._db.version_storage()
        self.seals.refresh()


def placement(target: Relation, version: Version, target_checksum: str | None = None) -> Placement:
    return Placement(target, version.rows, version.definition, version.checksum, target_checksum)
