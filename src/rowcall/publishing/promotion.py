"""Copies versions to their addresses, a pipeline at a time, for `publishing.apply`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rowcall.core import progress
from rowcall.core.errors import RowcallError, contained
from rowcall.core.relation import Relation
from rowcall.ledger.publications import Address, PublicationLedger, inputs_first
from rowcall.publishing.versions import placement
from rowcall.warehouse.interface import Session


def promote(
    db: Session,
    ledger: PublicationLedger,
    outdated: Mapping[Relation, str | None],
    dropped: Sequence[Relation],
    alone: Collection[Relation],
) -> dict[Relation, RowcallError]:
    """Gives each address the version that the ledger names, and gives the error of each that could not be written.

    `outdated` has the addresses, with the checksums that they are thought to have. `dropped` go in the same step as
    their pipeline's tables. The addresses in `alone` wait for no other of their pipeline.
    """
    inputs = inputs_first([ledger.addresses[address] for address in sorted(outdated)])
    promoter = _Promoter(db, ledger, outdated, inputs, list(inputs))
    owners = {relation: ledger.addresses[relation].pipeline for relation in dropped}
    for pipeline in sorted({*(entry.pipeline for entry in inputs), *owners.values()}):
        progress.say(f"Publishing {pipeline}")
        entries = [entry for entry in inputs if entry.pipeline == pipeline]
        singles = [entry for entry in entries if entry.is_alone or entry.relation in alone]
        gone = [relation for relation in dropped if owners[relation] == pipeline]
        promoter.write(promoter.ready([entry for entry in entries if entry not in singles]), gone, together=True)
        promoter.write(promoter.ready(singles), [], together=False)
    promoter.write(promoter.waiting, [], together=False)
    return promoter.errors


@dataclass
class _Promoter:
    db: Session
    ledger: PublicationLedger
    checksums: Mapping[Relation, str | None]
    inputs: Mapping[Address, list[Address]]
    waiting: list[Address]
    errors: dict[Relation, RowcallError] = field(default_factory=dict)

    def ready(self, entries: list[Address]) -> list[Address]:
        """Leaves out each view of an address that a later pipeline brings."""
        later = set(self.waiting).difference(entries)
        for entry in entries:
            if later.intersection(self.inputs[entry]):
                later.add(entry)
        return [entry for entry in entries if entry not in later]

    def write(self, entries: list[Address], dropped: Sequence[Relation], *, together: bool) -> None:
        taken = set(entries)
        self.waiting = [entry for entry in self.waiting if entry not in taken]
        inputs = (parent.relation for entry in entries for parent in self.inputs[entry])
        errors = [self.errors[relation] for relation in inputs if relation in self.errors]
        versions = {entry.relation: self.ledger.at(entry.relation) for entry in entries}
        stateful = {version.baseline_of for version in self.ledger.versions.values()} - {None}
        placements = [
            placement(
                at, version, self.checksums[at], keeps_identity=self.ledger.addresses[at].working_copy in stateful
            )
            for at, version in versions.items()
            if version
        ]
        if (placements or dropped) and not errors:
            with contained(errors.append):
                self.db.publish(placements, dropped, together=together)
        if errors and (together or len(entries) == 1):
            self.errors |= dict.fromkeys([*versions, *dropped], errors[0])
        elif errors:  # What is wrong with one holds up no other.
            for entry in entries:
                self.write([entry], [], together=False)
