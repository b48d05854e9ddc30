"""A plan is data: what must be kept, published, restored or dropped. Making one writes nothing."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.ledger.publications import Address, Origin, Publication, PublicationLedger, Version

Edit = Callable[[Relation], None]
"""Deletes or changes rows of the table that it is given, by their values alone."""


@dataclass(frozen=True, eq=False)
class NewVersion:
    """A version that applying the plan will create."""

    source: Relation | Version
    """The table or view whose present state it keeps, or the version of which it is a copy."""
    origin: Origin
    code: str | None = None
    as_table: bool = False
    """Whether the rows of a view are kept, and not its query."""
    last: Version | None = None
    """The version before it, which serves in its place if nothing has changed."""
    grows_by: Collection[str] | None = None
    """For a table that has grown from `last`, so that the two may share storage: the columns of its key, if any."""
    edit: Edit | None = None
    """Changes the copy of a version."""

    def __str__(self) -> str:
        return f"a new version of {self.source}"


AnyVersion = Version | NewVersion


class Promotion(NamedTuple):
    entry: Address
    """The ledger's entry once the address has the version. If that fails, the address keeps the entry that it had."""
    version: AnyVersion


@dataclass(frozen=True)
class ChangeByHand:
    """Somebody else has changed a table that the plan replaces."""

    node: Node
    relation: Relation
    description: str
    set_aside: AnyVersion | None
    """Keeps the table's rows, if they may exist nowhere else."""


@dataclass
class Plan:
    entries: dict[Relation, Address] = field(default_factory=dict)
    """New entries for addresses, whose tables stay as they are."""
    publish: dict[Relation, Promotion] = field(default_factory=dict)
    unpublish: list[Relation] = field(default_factory=list)
    """Addresses that are dropped in the same step in which their pipeline is published."""
    baselines: dict[Relation, AnyVersion | None] = field(default_factory=dict)
    """For the working copies of stateful models: the version to which they go back after a failure."""
    restore: list[Relation] = field(default_factory=list)
    """Working copies that go back to their baselines. One that has none is dropped."""
    set_aside: list[NewVersion] = field(default_factory=list)
    changed_by_hand: list[ChangeByHand] = field(default_factory=list)
    edit: dict[Relation, Edit] = field(default_factory=dict)
    """Versions and other tables that lose rows, in this order. One that fails holds up no other."""
    drop: list[Relation] = field(default_factory=list)
    drop_copies: list[Relation] = field(default_factory=list)
    """Tables that no reader has. A foreign key does not keep them from being dropped."""
    forget: list[Relation] = field(default_factory=list)
    """Addresses that leave the ledger, once their tables are dropped."""
    accept: list[Relation] = field(default_factory=list)
    """Tables that are right as they stand, and whose checksums are recorded."""
    invalidate: list[Relation] = field(default_factory=list)
    """Tables that no longer count as intact, so that the next build restores them."""
    hand_to_dbt: list[Relation] = field(default_factory=list)
    """Working copies that dbt is about to write to."""
    untrack: list[Relation] = field(default_factory=list)
    """Tables whose checksums leave the ledger."""
    causes: dict[str, Mapping[str, object]] = field(default_factory=dict)
    """By pipeline: the cause of a publication, which is recorded if its readers now have something new."""
    discard_versions: list[int] = field(default_factory=list)
    discard_publications: list[int] = field(default_factory=list)
    prune: bool = False
    """Whether to drop the stored rows of versions that the ledger no longer names, or that a kill left unnamed."""

    def __str__(self) -> str:
        return "\n".join(self._steps())

    def _steps(self) -> Iterator[str]:
        aside = [*self.set_aside, *filter(None, (change.set_aside for change in self.changed_by_hand))]
        yield from (f"set aside {version}" for version in aside)
        yield from (f"make {version or 'nothing'} the baseline of {copy}" for copy, version in self.baselines.items())
        yield from (f"edit {table}" for table in self.edit)
        yield from (f"restore {table}" for table in self.restore)
        yield from (f"publish {each.version} at {address}" for address, each in self.publish.items())
        yield from (f"hold back {at}: {entry.held_reason}" for at, entry in self.entries.items() if entry.held_reason)
        yield from (f"drop {table}" for table in (*self.unpublish, *self.drop, *self.drop_copies))
        yield from (f"invalidate {table}" for table in self.invalidate)
        yield from (f"discard version {id}" for id in self.discard_versions)


def plan_pruning(ledger: PublicationLedger, most: int, days: int) -> Plan:
    """Leaves the last `most` publications of each pipeline, and the last of each of its last `days` days.

    Each table keeps `most` of what was set aside from it. One that has a baseline keeps as many of its versions, to
    which `rowcall unload` can take it back.
    """
    versions, pipelines = ledger.versions.values(), {entry.pipeline for entry in ledger.addresses.values()}
    kept = set[Publication]()
    for own in ([each for each in ledger.publications if each.pipeline == name] for name in pipelines):
        daily = list({each.published_at.date(): each for each in own}.values())
        kept.update(own[-most:], daily[::-1][:days])
    aside = [version for version in versions if version.origin == "set aside"]
    tracked = {version.baseline_of for version in versions}
    past = [version for version in versions if version.name in tracked and version not in aside]
    needed = {
        *(v.id for name in tracked for v in [v for v in past if v.name == name][-most:]),
        *(id for publication in kept for id in publication.version_ids.values()),
        *(entry.version_id for entry in ledger.addresses.values()),
        *(version.id for version in versions if version.baseline_of),
        *(v.id for name in {v.name for v in aside} for v in [v for v in aside if v.name == name][-most:]),
    }
    return Plan(
        discard_versions=sorted(ledger.versions.keys() - needed),
        discard_publications=[each.id for each in ledger.publications if each not in kept],
        prune=True,
    )
