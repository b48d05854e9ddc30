"""Makes addresses hold the versions that the ledger gives them. It needs no dbt project."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from rowcall.core import progress
from rowcall.core.errors import Message, RowcallError, TransientError
from rowcall.core.relation import Relation
from rowcall.ledger.publications import Address
from rowcall.transform.versions import Versions, placement
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Session


class Delivery:
    """Its addresses are marked as outdated first, so the next build finishes one that is cut off."""

    def __init__(self, db: Session, versions: Versions, checksums: Mapping[Relation, str | None]) -> None:
        """`checksums` has each address, with what it held when it was last sealed."""
        self._db, self._versions, self._checksums = db, versions, checksums
        entries = [versions.addresses[address] for address in sorted(checksums)]
        of_node = {entry.node_id: entry for entry in entries}
        self._inputs = {entry: [of_node[id] for id in entry.read_ids if id in of_node] for entry in entries}
        try:
            self._waiting = list(TopologicalSorter(self._inputs).static_order())
        except CycleError:  # Views of two publications read each other, and cannot both be right.
            self._waiting = entries
        self.errors: dict[Relation, Message] = {}
        self.dropped: list[Relation] = []

    def run(self, dropped: Sequence[Relation] = ()) -> None:
        """`dropped` go in the same step as their pipeline's tables."""
        owners = {relation: self._versions.addresses[relation].pipeline for relation in dropped}
        for pipeline in sorted({*(entry.pipeline for entry in self._waiting), *owners.values()}):
            progress.say(f"Publishing {pipeline}")
            for is_alone in (False, True):
                entries = [e for e in self._waiting if e.pipeline == pipeline and bool(e.is_alone) == is_alone]
                gone = [relation for relation in dropped if owners[relation] == pipeline and not is_alone]
                self._deliver(self._ready(entries), gone, together=not is_alone)
        self._deliver(list(self._waiting), [], together=False)

    def _ready(self, entries: list[Address]) -> list[Address]:
        """A view of what a later pipeline brings must wait for that."""
        later = set(self._waiting).difference(entries)
        for entry in entries:
            if later.intersection(self._inputs[entry]):
                later.add(entry)
        return [entry for entry in entries if entry not in later]

    def _deliver(self, entries: list[Address], dropped: Sequence[Relation], *, together: bool) -> None:
        taken = set(entries)
        self._waiting = [entry for entry in self._waiting if entry not in taken]
        if not (error := self._try(entries, dropped, together)):
            self.dropped += dropped
        elif together or len(entries) == 1:
            self.errors |= dict.fromkeys((entry.relation for entry in entries), error)
        else:  # What is wrong with one holds up no other.
            for entry in entries:
                self._deliver([entry], [], together=False)

    def _try(self, entries: list[Address], dropped: Sequence[Relation], together: bool) -> Message | None:
        inputs = (parent.relation for entry in entries for parent in self._inputs[entry])
        if failed := [relation for relation in inputs if relation in self.errors]:
            return self.errors[failed[0]]
        versions = {entry.relation: self._versions.at(entry.relation) for entry in entries}
        placements = [placement(at, version, self._checksums[at]) for at, version in versions.items() if version]
        try:
            if placements or dropped:
                self._db.publish(placements, dropped, together=together)
        except (TransientError, WarehouseDamaged):
            raise
        except RowcallError as error:
            return reason_of(error)
        return None


def deliver(
    db: Session,
    versions: Versions,
    before: dict[Relation, Address],
    outdated: Collection[Relation],
    dropped: Sequence[Relation] = (),
) -> dict[Relation, Message]:
    """Saves the ledger, and brings these addresses to their versions. One that fails gets its entry of `before` back,
    and is given with the reason."""
    seals = versions.seals
    checksums = {address: seals.checksum(address) for address in outdated}
    with db.transaction():
        versions.save()
        seals.open(outdated, is_outdated=True)
    if not (outdated or dropped):
        return {}
    delivery = Delivery(db, versions, checksums)
    delivery.run(dropped)
    for address in (*delivery.errors, *delivery.dropped):
        del versions.addresses[address]
    versions.addresses |= {address: before[address] for address in delivery.errors if address in before}
    seals.refresh()
    for address in outdated if db.capabilities.exact_copies else ():
        if address not in delivery.errors and (version := versions.at(address)) and version.rows:
            seals.know(address, version.row_count, version.checksum)
    with db.transaction():
        versions.save()
        seals.reopen({address: checksums[address] for address in delivery.errors})
        seals.close(address for address in outdated if address not in delivery.errors)
    return delivery.errors


def reason_of(error: RowcallError) -> Message:
    return Message(str(error).rstrip("."), error.detail.rstrip("."))
