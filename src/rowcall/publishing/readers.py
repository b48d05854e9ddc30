"""Tells the warehouse what is published, for the file that readers can hold open."""

from collections.abc import Collection

from rowcall.core.digest import digest
from rowcall.core.names import LEDGER, RESERVED_SCHEMAS, raw_schema
from rowcall.core.relation import Relation
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.observations import read_undeclared
from rowcall.ledger.publications import Address, PublicationLedger, inputs_first
from rowcall.ledger.tables import read_tables
from rowcall.sources.watched_tables import look_at_watched
from rowcall.warehouse.interface import Published, Session


def update_readers_file(
    db: Session, ledger: PublicationLedger | None = None, *, anew: bool = False, after_build: bool = False
) -> list[str]:
    """Call it after any change of what is published. It costs next to nothing if the file is as it should be.

    With `anew` it leaves no bytes of earlier rows, and gives the programs that still have an earlier file open.
    `after_build` says that this session's build has seen the sources as they are.
    """
    if not db.capabilities.readers_file:
        return []
    return db.update_readers_file(_published(db, ledger or PublicationLedger.of(db), after_build), anew=anew)


def _published(db: Session, ledger: PublicationLedger, after_build: bool) -> list[Published]:
    """A view comes after what it reads, and its checksum covers theirs."""
    existing, inputs = db.relations(), inputs_first(list(ledger.addresses.values()))
    live = [entry for entry in inputs if entry.ungated or _is_a_view_of_no_node(entry, ledger)]
    unchecked = _unchecked(db, live, after_build) if live else set()
    published: dict[Address, Published] = {}
    for entry in inputs:
        version = ledger.versions.get(entry.version_id or 0)
        if version and version.rows in existing:
            published[entry] = Published(
                entry.relation, version.rows, version.definition, version.checksum, grows=bool(version.baseline_of)
            )
        elif entry.relation in existing and (version or entry.built_at or entry.is_adopted):
            above = [published[parent].checksum for parent in inputs[entry] if parent in published]
            definition = version.definition if version and not version.rows else None
            checksum = digest(entry.built_at, definition, above)
            published[entry] = Published(entry.relation, None, definition, checksum, is_unchecked=entry in unchecked)
    made = {view for each in read_undeclared(db).values() for view in each.views if view in existing}
    times = [state.built_at for state in read_nodes(db).values()] if made else []
    of_hooks = digest([each.checksum for each in published.values()], times)
    views = (Published(view, None, None, of_hooks) for view in sorted(made) if _is_for_readers(view, ledger))
    return [*published.values(), *views]


def _is_for_readers(view: Relation, ledger: PublicationLedger) -> bool:
    """Whether a view that a hook has made is in no schema of Rowcall's own."""
    is_hidden = view.database or view.schema in RESERVED_SCHEMAS or view.schema.startswith((LEDGER, raw_schema("")))
    return not is_hidden and view not in ledger.addresses


def _is_a_view_of_no_node(entry: Address, ledger: PublicationLedger) -> bool:
    """What it reads, such as a file, is not gated."""
    version = ledger.versions.get(entry.version_id or 0)
    return bool(version and not version.rows and not entry.reads)


def _unchecked(db: Session, views: Collection[Address], after_build: bool) -> set[Address]:
    """Of views that show a source's rows at once: those that are held back, or whose sources have changed since."""
    states, tables = read_nodes(db), read_tables(db)
    changed = set() if after_build else {checksum.relation for checksum in look_at_watched(db)[1]}

    def has_passed(entry: Address) -> bool:
        state = states.get(entry.node_id or "")
        if entry.held_reason or not (state and state.is_good and state.built_at):
            return False
        times = (tables[table].changed_at for table in state.sources if table in tables)
        return changed.isdisjoint(map(str, state.sources)) and all(not at or at < state.built_at for at in times)

    return {entry for entry in views if not has_passed(entry)}
