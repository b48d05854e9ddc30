"""Makes snapshots and incremental models forget rows that their sources should never have had.

Each gets a baseline that is free of those rows, and the next build restores it from that, as after a failure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.dbt_project.graph import Node
from rowcall.ledger.publications import PublicationLedger, Version
from rowcall.ledger.tables import history_table, read_tables
from rowcall.ledger.unloaded import unloaded_spans
from rowcall.publishing.plan import NewVersion, Plan
from rowcall.sources.unloading import Arrival
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.row_wise import follows_rows_since
from rowcall.transform.snapshot_cuts import SnapshotCut, SnapshotRows

_TIME = "%Y-%m-%d %H:%M:%S UTC"


@dataclass(frozen=True)
class Forgetting:
    """What becomes of one node. With neither `version` nor `cut`, it starts anew."""

    node: Node
    text: str
    is_a_loss: bool
    version: Version | None = None
    cut: SnapshotCut | None = None
    is_possible: bool = True


def find_forgettings(session: DbtSession, ledger: PublicationLedger, arrivals: Sequence[Arrival]) -> list[Forgetting]:
    """Says what becomes of each stateful node that has seen the rows."""
    found = []
    for node in session.graph.nodes.values():
        tables = session.graph.source_tables(node.id) if node.is_stateful else []
        if own := [arrival for arrival in arrivals if str(arrival.table) in tables]:
            found.append(_Planner(session, ledger, node, own).plan())
    return list(filter(None, found))


def plan_forgetting(ledger: PublicationLedger, forgettings: Sequence[Forgetting]) -> Plan:
    """Its intent must commit with the statements that take the rows out of the raw tables."""
    plan = Plan()
    for each in (each for each in forgettings if each.is_possible):
        copy = each.node.relation
        assert copy
        plan.invalidate.append(copy)
        if last := ledger.baseline(copy):
            plan.set_aside += [NewVersion(last, "set aside")] if each.is_a_loss else []
            plan.baselines[copy] = NewVersion(last, "built", edit=each.cut.apply) if each.cut else each.version
    return plan


class _Planner:
    def __init__(self, session: DbtSession, ledger: PublicationLedger, node: Node, arrivals: Sequence[Arrival]) -> None:
        assert node.relation
        self.session, self.db, self.ledger, self.node, self.arrivals = session, session.db, ledger, node, arrivals
        self.since = min(arrival.times[0] for arrival in arrivals)
        self.last = ledger.baseline(node.relation)

    def plan(self) -> Forgetting | None:
        """Gives None if the node has not seen the rows."""
        last = self.last
        if not (last and last.rows) or last.kept_at < self.since:
            return None
        return self._snapshot(last.rows) if self.node.kind == "snapshot" else self._model(last.rows)

    def _snapshot(self, rows: Relation) -> Forgetting | None:
        node, snapshot = self.node, SnapshotRows(self.db, rows, self.node)
        [arrival, *others] = self.arrivals
        is_narrow = arrival.came_once and not others and follows_rows_since(self.session, node, self.since)
        if is_narrow and snapshot.is_dated_by_its_runs:
            if not (cut := snapshot.without_first_runs(arrival.times)):
                return None
            text = (
                f"The snapshot {node.name} forgets the run that first saw the rows, with its "
                f"{counted(cut.dropped, 'version')}, and keeps all other history. If that run also saw another "
                "file's change, it is recorded again if it is still current."
            )
            return Forgetting(node, text, False, cut=cut)
        total, earlier = snapshot.count(), self._earlier()
        rest = "Of the changes since, only those that are still current are recorded again, with a new start."
        if earlier or snapshot.is_dated_by_arrival:
            cut = None if earlier else snapshot.as_before(self.since)
            dropped = cut.dropped if cut else total - ((earlier.row_count or 0) if earlier else 0)
            text = f"The snapshot {node.name} goes back to before {self.since:{_TIME}}, and loses"
            return Forgetting(node, f"{text} {counted(dropped, 'version')}. {rest}", True, earlier, cut)
        text = (
            f"The snapshot {node.name} starts over, and loses all its history, {counted(total, 'version')}: no copy "
            "from before the rows came is kept, and its times do not tell when a version was recorded."
        )
        return Forgetting(node, text, True)

    def _model(self, rows: Relation) -> Forgetting:
        node, earlier = self.node, self._earlier()
        if node.refresh_on_edit and node.can_be_refreshed:
            return Forgetting(node, f"The model {node.name} is rebuilt.", False)
        if earlier and earlier.rows and (earlier.code == node.definition or self._has_columns(earlier.rows, rows)):
            text = (
                f"The model {node.name} goes back to before {self.since:{_TIME}}, and catches up. It loses what it "
                "has stored since, if its sources no longer give that."
            )
            return Forgetting(node, text, True, earlier)
        why = "no copy from before the rows came is kept"
        if node.can_be_refreshed:
            text = f"The model {node.name} is rebuilt, since {why}. It loses all that its sources no longer give."
            return Forgetting(node, text, True)
        text = (
            f"The model {node.name} cannot forget the rows: {why}, and it says `full_refresh: false`. Delete them "
            f"from {node.relation} by hand, and run `rowcall build --take-over`."
        )
        return Forgetting(node, text, True, is_possible=False)

    def _has_columns(self, earlier: Relation, present: Relation) -> bool:
        return self.db.columns(earlier) == self.db.columns(present)

    def _earlier(self) -> Version | None:
        """Its last version from before the rows came, but none that holds a file which was unloaded earlier."""
        node, tables = self.node, self.session.graph.source_tables(self.node.id)
        owned = {
            (state.source, table.name)
            for table, state in read_tables(self.db).items()
            if str(table) in tables or str(history_table(table)) in tables
        }
        spans: list[tuple[datetime, datetime]] = [
            (start, end) for source, table, start, end in unloaded_spans(self.db) if (source, table) in owned
        ]
        found = [
            version
            for version in self.ledger.versions.values()
            if version.name in map(str, (node.relation, node.home))
            and version.rows
            and version.origin != "set aside"
            and version.kept_at < self.since
            and not any(start <= version.kept_at <= end for start, end in spans)
        ]
        return max(found, key=lambda version: version.kept_at, default=None)
