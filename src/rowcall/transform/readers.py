"""Tells the warehouse what is published, for the file that readers can hold open."""

from graphlib import CycleError, TopologicalSorter

from rowcall.core.digest import digest
from rowcall.ledger.publications import Address, PublicationLedger
from rowcall.warehouse.interface import Published, Session


def update_readers_file(db: Session, ledger: PublicationLedger | None = None, *, anew: bool = False) -> list[str]:
    """Call it after any change of what is published. It costs next to nothing if the file is as it should be.

    With `anew` it leaves no bytes of earlier rows, and gives the programs that still have an earlier file open.
    """
    return db.update_readers_file(_published(db, ledger or PublicationLedger(db)), anew=anew) if db.has_file else []


def _published(db: Session, ledger: PublicationLedger) -> list[Published]:
    """A view comes after what it reads, and its stamp covers theirs."""
    existing, entries = db.relations(), list(ledger.addresses.values())
    of_node = {entry.node_id: entry for entry in entries}
    inputs = {entry: [of_node[id] for id in entry.read_ids if id in of_node] for entry in entries}
    try:
        entries = list(TopologicalSorter(inputs).static_order())
    except CycleError:  # Views of two publications read each other.
        entries.sort(key=lambda entry: bool(entry.reads))
    published: dict[Address, Published] = {}
    for entry in entries:
        version = ledger.versions.get(entry.version_id or 0)
        if version and version.rows in existing:
            published[entry] = Published(
                entry.relation, version.rows, version.definition, version.stamp, grows=bool(version.baseline_of)
            )
        elif entry.relation in existing and (version or entry.built_at or entry.is_adopted):
            above = [published[parent].stamp for parent in inputs[entry] if parent in published]
            definition = version.definition if version and not version.rows else None
            published[entry] = Published(entry.relation, None, definition, digest(entry.built_at, definition, above))
    return list(published.values())
