"""Plans that bring tables back to what the ledger says, after a failure, a kill or a change by hand."""

from collections.abc import Collection

from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.publishing.plan import AnyVersion, ChangeByHand, NewVersion, Plan, Promotion
from rowcall.publishing.state import State


def plan_republishing(graph: Graph, state: State) -> Plan:
    """Finishes a publication that was cut off, and gives readers back what was changed or dropped by hand."""
    ledger, checksums, plan = state.ledger, state.checksums, Plan()
    for address, node in graph.addresses.items():
        if not (version := ledger.at(address)) or checksums.is_intact(address):
            continue
        if not checksums.is_open(address):
            if state.has_rows_of(address, version):
                plan.accept.append(address)
                continue
            plan.changed_by_hand.append(change_by_hand(node, address, state))
        plan.publish[address] = Promotion(ledger.addresses[address], version)
    return plan


def plan_restoring(nodes: Collection[Node], state: State) -> Plan:
    """Takes the working copies of stateful nodes back to their last good rows, unless they have those."""
    plan = Plan()
    for node in (node for node in nodes if node.is_stateful):
        if not (copy := node.relation) or state.checksums.is_intact(copy):
            continue
        baseline = state.ledger.baseline(copy)
        if not baseline and node.reads_itself and node.address and (baseline := state.ledger.at(node.address)):
            plan.baselines[copy] = baseline  # It has only just been seen to read itself.
        if state.has_rows_of(copy, baseline) or not (baseline or copy in state.catalog):
            plan.accept.append(copy)
            continue
        plan.restore.append(copy)
        if not state.checksums.is_open(copy):
            plan.changed_by_hand.append(change_by_hand(node, copy, state))
    return plan


def plan_preparation(due: Collection[Node], state: State) -> Plan:
    """Restores the nodes that dbt is about to build, and gives a baseline to a model that has just become stateful."""
    plan = plan_restoring(due, state)
    for node in due:
        if not (copy := node.relation):
            continue
        has_baseline = bool(state.ledger.baseline(copy))
        if has_baseline and not node.is_stateful:
            plan.baselines[copy] = None
        elif node.is_stateful and not has_baseline and state.is_table(copy) and state.checksums.is_intact(copy):
            plan.baselines[copy] = NewVersion(copy, "built")
    return plan


def change_by_hand(node: Node, relation: Relation, state: State) -> ChangeByHand:
    """Rows that may exist nowhere else are set aside, unless the very same already are."""
    is_ours, what = bool(state.checksums.recorded(relation)), "changed" if relation in state.catalog else "dropped"
    text = f"{relation} was {what} outside Rowcall, which restores its own last version."
    aside: AnyVersion | None = None
    if state.is_table(relation) and (node.is_stateful or not is_ours):
        facts = "set aside", str(relation), state.checksums.measure(relation)[1]
        same = (v for v in state.ledger.versions.values() if (v.origin, v.name, v.checksum) == facts)
        aside = next(same, None) or NewVersion(relation, "set aside")
    return ChangeByHand(
        node, relation, text if is_ours else f"{relation} was not built by Rowcall, which rebuilds it.", aside
    )
