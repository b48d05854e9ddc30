"""Takes over what dbt had built before Rowcall's first build, with the history in it."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState, make_due
from rowcall.ledger.publications import Address
from rowcall.ledger.recovery import forget_builds
from rowcall.ledger.state import get_state, set_state
from rowcall.ledger.tables import read_tables
from rowcall.publishing.apply import apply
from rowcall.publishing.plan import AnyVersion, NewVersion, Plan, Promotion
from rowcall.publishing.state import State
from rowcall.warehouse.interface import Session

if TYPE_CHECKING:
    from rowcall.transform.dbt_session import DbtSession

_TAKEN_OVER = "taken_over"
"""In the ledger: the tables that were there at the first build, and that no model has claimed yet."""
_TARGET = "dbt_target"


def is_taken_over(db: Session) -> bool:
    return bool(get_state(db, _TAKEN_OVER))


def require_own_ledger(db: Session, project: Project) -> None:
    """A profile's targets often share a database, and each has tables and history of its own there."""
    if (owner := get_state(db, _TARGET)) and owner != _target(project):
        raise SettingsError(
            f"Rowcall builds {owner} in this database, and each target needs its own. To build {_target(project)} here "
            "from now on, run `rowcall build --take-over`; the other's tables stay as they are. To try edits, use "
            "`rowcall sandbox`."
        )


def take_over_again(db: Session, project: Project) -> None:
    """The next build takes every table as it finds it."""
    with db.transaction():
        if get_state(db, _TARGET) not in (None, _target(project)):
            forget_builds(db)
        set_state(db, _TARGET, _target(project))
        set_state(db, _TAKEN_OVER, "")


def _target(project: Project) -> str:
    if project.has_rowcall_layout:
        return "a project in Rowcall's layout"
    return f"the target {project.target} (schema {project.warehouse.schema_name.lower()})"


def take_over(session: "DbtSession", state: State, nodes_before: Mapping[str, NodeState]) -> set[str]:
    """Runs at the first build, and later for a model whose table was there by then, such as one that was disabled.

    It changes no table of the user's, and is recorded at once or not at all. Gives the nodes whose working copies it
    took as they stood, which must now pass the gate.
    """
    db, graph = session.db, session.graph
    raw_tables, noted = read_tables(db), get_state(db, _TAKEN_OVER)
    found = {r for r in state.catalog.keys() - raw_tables.keys() if not r.schema.startswith(LEDGER)}
    unclaimed = set(map(Relation.parse, json.loads(noted))) if noted else found
    nodes = [node for node in graph.built.values() if not noted or node.home in unclaimed]

    def note() -> None:
        set_state(db, _TARGET, _target(session.project))
        set_state(db, _TAKEN_OVER, json.dumps(sorted(map(str, unclaimed - {node.home for node in nodes}))))

    if noted and not nodes:
        return set()
    plan = plan_takeover(
        graph, nodes, state, nodes_before, raw_tables, is_adopted=not session.project.has_rowcall_layout
    )
    taken = {node.id for node in nodes if node.relation in plan.accept and node.id in nodes_before}
    apply(db, state, plan, with_intent=note, with_outcome=partial(make_due, db, taken))
    return taken


def plan_takeover(
    graph: Graph,
    nodes: Iterable[Node],
    state: State,
    nodes_before: Mapping[str, NodeState],
    raw_tables: Collection[Relation],
    *,
    is_adopted: bool,
) -> Plan:
    """What stands at each node's address becomes its published version, and the baseline of a stateful node."""
    ledger, plan = state.ledger, Plan()
    for node in nodes:
        assert node.relation
        for address in node.addresses:
            entry, exists = ledger.addresses.get(address), address in state.catalog
            if not entry and (address != node.home or address in raw_tables):
                continue  # What stands there is not dbt's.
            entry = entry or Address(str(address), "", is_adopted=is_adopted or exists)
            entry = replace(entry, node_id=node.id, pipeline=str(node.pipeline), reads=graph.shown_by(node))
            if node.promotion == "dbt" or (state.checksums.is_intact(address) and ledger.at(address)):
                plan.entries[address] = entry
                continue
            plan.entries[address], version = entry.holding(None), NewVersion(address, "taken over")
            plan.accept.append(address)
            if exists:
                plan.publish[address] = Promotion(entry, version)
            if node.is_stateful and address == node.home:
                plan.baselines[node.relation] = version if state.is_table(address) else None
                plan.invalidate.append(node.relation)
        if node.is_stateful and node.relation == node.home and not state.checksums.is_intact(node.relation):
            _take_over_in_place(node, state, nodes_before.get(node.id), plan)
        elif node.is_stateful and _was_changed_by_hand(node.relation, state):  # As by a backfill with `rowcall dbt`.
            if node.relation in plan.invalidate:  # Its address was changed too, and that is what readers have.
                plan.set_aside.append(NewVersion(node.relation, "set aside"))
            else:
                plan.baselines[node.relation] = NewVersion(node.relation, "taken over")
                plan.accept.append(node.relation)
    pipelines = {entry.pipeline for entry in (ledger.addresses | plan.entries).values()}
    plan.causes = {pipeline: {"note": "taken over as it stood"} for pipeline in pipelines}
    return plan


def _was_changed_by_hand(copy: Relation, state: State) -> bool:
    checksums = state.checksums
    return (
        state.is_table(copy)
        and bool(checksums.recorded(copy))
        and not (checksums.is_intact(copy) or checksums.is_open(copy))
    )


def _take_over_in_place(node: Node, state: State, last: NodeState | None, plan: Plan) -> None:
    """Plans for a working copy that is where dbt has always built it. It may hold rows of a build that failed."""
    copy, checksums = node.relation, state.checksums
    assert copy
    published: AnyVersion | None = state.ledger.at(node.address) if node.address else None
    if node.address and node.address in plan.accept:
        published = plan.publish[node.address].version if node.address in plan.publish else None
    if checksums.is_open(copy) and state.ledger.baseline(copy):
        plan.invalidate.append(copy)
    elif state.is_table(copy) and published and last and not last.is_sound and not checksums.recorded(copy):
        plan.set_aside.append(NewVersion(copy, "set aside"))
        plan.baselines[copy] = published
        plan.invalidate.append(copy)
    else:
        plan.baselines[copy] = NewVersion(copy, "taken over") if state.is_table(copy) else None
        plan.accept.append(copy)
