"""The gate: decides, from the graph, the stored state and a build's results, what readers get. It writes nothing."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState
from rowcall.ledger.findings import Finding
from rowcall.ledger.publications import Address
from rowcall.publishing.plan import NewVersion, Plan, Promotion
from rowcall.publishing.state import State
from rowcall.transform.answers import Wait
from rowcall.transform.holds import Hold, find_blockers, for_answers, own_holds, paused_below, with_views
from rowcall.transform.override import Override
from rowcall.transform.restore import change_by_hand, plan_restoring


@dataclass(frozen=True)
class Built:
    """What the gate knows of a build. Nodes are given by their ids."""

    due: Collection[str]
    states: Mapping[str, NodeState]
    """The state of every node that runs, after dbt."""
    states_before: Mapping[str, NodeState] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    waiting: Collection[str] = ()
    unanswered: Mapping[str, Wait] = field(default_factory=dict)
    """The enriched sources that lack answers. Nothing below them has been built."""
    refreshed: Collection[str] = ()
    """The nodes that started anew. They get a new version even if their rows are the same."""
    hooks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each node that ran: the post-hooks that wait for its publication."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    leaving: Sequence[Relation] = ()
    """These two are as in `Claims`."""
    paused: Collection[str] = ()
    paused_models: Collection[str] = ()
    """Their names. They stay as they are for readers, with the models below them that are published alone."""
    override: Override | None = None


@dataclass(frozen=True)
class Verdict:
    plan: Plan
    states: dict[str, NodeState]
    """They must commit with the plan's intent."""
    holds: dict[str, Hold]
    for_dbt: list[Node]
    """Those that have passed, and that only dbt can build at their addresses."""
    overruled: Mapping[str, Sequence[str]]
    """By node: the blockers that the override passes over."""


def decide(graph: Graph, state: State, built: Built) -> Verdict:
    """A node is published if it differs from what readers have, and nothing holds it back."""
    changed = {node.id for node in graph.published if not _is_current(node, state, built.states[node.id])}
    unbuilt = graph.downstream(built.unanswered).union(built.waiting)
    blockers = find_blockers(graph, built.states, unbuilt, built.findings)
    own, overruled = _own_holds(graph, built, blockers, unbuilt)
    own = for_answers(graph, built.unanswered, own, [n.id for n in graph.published if n.address not in state.catalog])
    own = paused_below(graph, built.paused_models) | own
    holds = with_views(graph, own, changed, _shown(graph, state))
    passed = [node for node in graph.published if node.id not in holds]

    # A stateful node loses this build's rows if it failed or stands on a failure, and nothing is published over that.
    # One that is only held back by another model of its pipeline keeps them: its source may never give them again.
    unsound = graph.downstream(blockers) | unbuilt
    stateful = [node for node in graph.nodes.values() if node.id in built.due and node.is_stateful]
    undone = {node.id for node in stateful} & unsound - graph.upstream(node.id for node in passed)
    plan = plan_restoring([node for node in stateful if node.id in undone], state)
    plan.accept += [copy for copy, node in graph.built.items() if node.id in built.due and node.id not in undone]

    accepted = [node for node in stateful if node.id not in undone and _can_be_kept(node, state)]
    promoted = [node for node in passed if node.id in changed and _can_be_kept(node, state)]
    versions = {node.id: _new_version(node, state, built) for node in (*accepted, *promoted)}
    plan.baselines |= {n.relation: versions[n.id] for n in (*accepted, *promoted) if n.is_stateful and n.relation}
    for node in graph.published:
        plan.entries |= _entries(node, state, built, holds.get(node.id), is_changed=node.id in changed)
    for node in promoted:
        for address in node.addresses:
            entry = as_published(graph, node, plan.entries[address], built.states[node.id])
            plan.publish[address] = Promotion(entry, versions[node.id])
            if address in state.catalog and not state.ledger.at(address) and not state.checksums.is_open(address):
                plan.changed_by_hand.append(change_by_hand(node, address, state))
    held = {node.pipeline for node in graph.published if node.id in holds and not node.is_published_alone}
    plan.unpublish = [address for address in built.leaving if state.ledger.addresses[address].pipeline not in held]
    for_dbt = [node for node in passed if node.id in changed and not _can_be_kept(node, state)]
    return Verdict(plan, _states(graph, state, built, unsound, undone), holds, for_dbt, overruled)


def entries_of(node: Node, state: State) -> list[Address]:
    """The ledger's entries for the node's addresses. It has none if they were refused."""
    entries = (state.ledger.addresses.get(address) for address in node.addresses)
    return [entry for entry in entries if entry and entry.node_id == node.id]


def as_published(graph: Graph, node: Node, entry: Address, built: NodeState) -> Address:
    return replace(entry, built_at=built.built_at, is_adopted=False, reads=graph.shown_by(node))


def _own_holds(
    graph: Graph, built: Built, blockers: Mapping[str, Sequence[str]], unbuilt: Collection[str]
) -> tuple[dict[str, Hold], Mapping[str, Sequence[str]]]:
    """Also gives the blockers that an override passes over. They still count for every other pipeline."""
    holds = own_holds(graph, blockers, built.waiting, built.refusals, built.paused)
    if not (override := built.override):
        return holds, {}
    overruled, remaining = override.split(graph, built.states, unbuilt, built.findings)
    its = own_holds(graph, remaining, built.waiting, built.refusals, ())
    others = {id: hold for id, hold in holds.items() if graph.nodes[id].pipeline != override.pipeline}
    return others | {id: hold for id, hold in its.items() if graph.nodes[id].pipeline == override.pipeline}, overruled


def _shown(graph: Graph, state: State) -> dict[str, list[str]]:
    """For each view that readers have, the nodes whose addresses it reads."""
    return {
        node.id: entry.read_ids or [parent.id for parent in graph.inputs(node)]
        for node in graph.published
        for entry in entries_of(node, state)
        if (found := state.catalog.get(entry.relation))
        and (found.is_view or node.promotion == "dbt")
        and node.materialized != "external"
    }


def _can_be_kept(node: Node, state: State) -> bool:
    """A materialization of the user's own may make something that is neither a table nor a view."""
    return node.promotion != "dbt" and node.relation in state.catalog


def _is_current(node: Node, state: State, built: NodeState) -> bool:
    """Whether readers have what its last build made."""
    entries = entries_of(node, state)
    if not (built.is_good and len(entries) == len(node.addresses)):
        return False
    if _can_be_kept(node, state):
        is_there = all(state.ledger.at(address) and state.checksums.is_intact(address) for address in node.addresses)
    else:
        is_there = node.relation not in state.catalog or node.address in state.catalog
    return is_there and all(entry.built_at == built.built_at for entry in entries)


def _new_version(node: Node, state: State, built: Built) -> NewVersion:
    assert node.relation
    last = state.ledger.baseline(node.relation) if node.is_stateful else state.ledger.at(node.addresses[0])
    return NewVersion(
        node.relation,
        "built",
        node.definition,
        as_table=not state.is_table(node.relation) and node.promotion == "copy" and node.materialized == "view",
        last=None if node.id in built.refreshed else last,
        grows_by=node.unique_key if node.is_stateful else None,
    )


def _entries(node: Node, state: State, built: Built, hold: Hold | None, *, is_changed: bool) -> dict[Relation, Address]:
    """Its entries with why it is held back, if it is. The first has the post-hooks that wait for its publication."""
    is_ready = hold and is_changed and node.relation in state.catalog and built.states[node.id].is_good
    rows = state.checksums.measure(node.relation)[0] if is_ready and node.relation else None
    entries = {}
    for place, entry in enumerate(entries_of(node, state)):
        if (hooks := built.hooks.get(node.id)) is not None:
            entry = replace(entry, hooks=json.dumps(hooks) if hooks and not place else None)
        entries[entry.relation] = replace(entry, held_reason=listed(hold.reasons) if hold else None, held_rows=rows)
    return entries


def _states(
    graph: Graph, stored: State, built: Built, unsound: Collection[str], undone: Collection[str]
) -> dict[str, NodeState]:
    """A node that is undone has its old code again, and it and all below it are due at the next build."""
    redone, states = graph.downstream(undone), {}
    for id, state in built.states.items():
        if id in undone:
            state = replace(state, code=built.states_before[id].code if id in built.states_before else None)
        stays_due = id in redone or (id in built.due and _is_catching_up(graph.nodes[id], stored))
        fingerprint = None if stays_due else state.fingerprint
        states[id] = replace(state, is_sound=id not in unsound and id not in redone, fingerprint=fingerprint)
    return states


def _is_catching_up(node: Node, state: State) -> bool:
    if not (node.may_take_several_builds and node.relation and state.is_table(node.relation)):
        return False
    return state.checksums.measure(node.relation)[1] != state.checksums.recorded(node.relation)
