"""Creates, edits and drops the stored rows of versions, for `publishing.apply`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rowcall.core import progress
from rowcall.core.names import VERSION_SCHEMA, folded_name
from rowcall.core.relation import Relation
from rowcall.ledger.publications import Version
from rowcall.ledger.state import utc_now
from rowcall.publishing.plan import Edit, NewVersion
from rowcall.publishing.state import State
from rowcall.warehouse.interface import DeltaBase, Placement, Session

_LONGEST_NAME = 200


def create_version(db: Session, state: State, new: NewVersion, schemas: Mapping[str, str]) -> Version:
    """Gives `new.last` if the table came out as it was. `schemas` is as for `Session.describe`."""
    relation, last = new.source, new.last
    if isinstance(relation, Version):
        return _copy_version(db, state, relation, new)
    if new.origin == "taken over":
        progress.say(f"Taking over {relation}")
    is_view = state.catalog[relation].is_view
    definition = db.describe(relation, schemas if new.origin == "built" else None, as_table=new.as_table)
    base = None
    if last and last.definition == definition:
        rows, checksum = db.checksum(db.name(relation)) if new.as_table else state.checksums.measure(relation)
        if (last.origin, last.code, last.checksum) == (new.origin, new.code, checksum):
            return last
        if last.rows and new.grows_by is not None and not is_view:
            key = {folded_name(column) for column in new.grows_by}
            base = DeltaBase(last.rows, last.checksum, checksum, rows or 0, key)
    id, copy = _next_place(db, state, relation)
    if has_rows := new.as_table or not is_view:
        db.create_version(copy, relation, base)
    rows, checksum = db.checksum(db.name(copy)) if new.as_table else state.checksums.measure(relation)
    kept_as = str(copy) if has_rows else None
    return Version(id, str(relation), kept_as, definition, checksum, rows, new.origin, new.code, None, utc_now())


def _copy_version(db: Session, state: State, version: Version, new: NewVersion) -> Version:
    assert version.rows
    id, copy = _next_place(db, state, Relation.parse(version.name))
    db.create_version(copy, version.rows)
    if new.edit:
        new.edit(copy)
    rows, checksum = db.checksum(db.name(copy))
    return Version(
        id, version.name, str(copy), version.definition, checksum, rows, new.origin, version.code, None, utc_now()
    )


def _next_place(db: Session, state: State, relation: Relation) -> tuple[int, Relation]:
    """Gives a version's number and the name of its table. The number is above those that a kill left unrecorded."""
    endings = (table.name.rpartition("_")[2] for table in state.catalog if table.schema == VERSION_SCHEMA)
    in_use = [*state.ledger.versions, *(int(ending) for ending in endings if ending.isdecimal())]
    id = state.ledger.next_number(db, "version", in_use)
    return id, Relation(VERSION_SCHEMA, f"{relation.name[:_LONGEST_NAME]}_{id}")


def edit_version(db: Session, state: State, table: Relation, edit: Edit) -> Collection[Relation]:
    """Edits a version and all that share its storage, in one transaction with their entries. Gives their tables."""
    ledger = state.ledger
    with db.transaction():
        found = db.edit_version(table, edit)
        for id, version in list(ledger.versions.items()):
            if version.rows and version.rows in found:
                rows, checksum = found[version.rows]
                ledger.versions[id] = version = replace(version, checksum=checksum, row_count=rows)
                ledger.addresses |= {at: e.holding(version) for at, e in ledger.addresses.items() if e.version_id == id}
        ledger.save(db)
    return found.keys()


def prune_versions(db: Session, state: State) -> None:
    db.prune_versions({version.rows for version in state.ledger.versions.values() if version.rows})


def unshare_versions(db: Session, state: State, tables: Collection[Relation]) -> bool:
    """Gives each version that shares storage with these tables a table of its own. False if there is none.

    No version's rows change, so this needs no plan.
    """
    shared = [version for version, parts in state.shared_storage.items() if not {version, *parts}.isdisjoint(tables)]
    if shared:
        prune_versions(db, state)
        db.unshare_versions(shared)
        prune_versions(db, state)
        state.shared_storage = db.version_storage()
        state.checksums.refresh(db)
    return bool(shared)


def placement(
    target: Relation, version: Version, target_checksum: str | None = None, *, keeps_identity: bool = False
) -> Placement:
    return Placement(target, version.rows, version.definition, version.checksum, target_checksum, keeps_identity)
