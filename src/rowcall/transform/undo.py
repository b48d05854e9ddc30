"""Puts snapshots and incremental models back to their last good rows, after a failure, a kill or a change by hand."""

from collections.abc import Collection, Iterable

from rowcall.core.attention import Attention
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.transform.versions import Versions, placement
from rowcall.warehouse.interface import Session


def keep_baselines(nodes: Iterable[Node], versions: Versions) -> None:
    """Before these are built. Only a model that has just become incremental lacks one."""
    seals = versions.seals
    for node in nodes:
        if (relation := node.relation) and not node.is_stateful:
            versions.set_baseline(relation, None)
        elif relation and not versions.baseline(relation) and seals.is_intact(relation):
            versions.set_baseline(
                relation, None if seals.catalog[relation].is_view else versions.keep(relation, "built")
            )
    versions.save()


def put_back(db: Session, nodes: Collection[Node], versions: Versions) -> list[Attention]:
    """Those that are not as Rowcall last accepted them. Gives a warning for each that somebody else had changed."""
    seals = versions.seals
    changed = {r: node for node in nodes if node.is_stateful and (r := node.relation) and not seals.is_intact(r)}
    baselines = {r: versions.baseline(r) for r in changed if not versions.is_held_by(r, versions.baseline(r))}
    warnings = [
        changed_by_hand(changed[relation], relation, versions)
        for relation, baseline in baselines.items()
        if not seals.is_open(relation) and (baseline or relation in seals.catalog)
    ]
    placements = [placement(relation, version) for relation, version in baselines.items() if version]
    dropped = [relation for relation, version in baselines.items() if not version and relation in seals.catalog]
    if placements or dropped:
        seals.open(baselines, is_outdated=True)
        db.restore(placements, dropped)
        seals.refresh()
    if changed:
        seals.close(changed)
    return warnings


def changed_by_hand(node: Node, relation: Relation, versions: Versions) -> Attention:
    """Call it before the table is replaced. Rows that may exist nowhere else are set aside."""
    entry = versions.seals.catalog.get(relation)
    text = (
        f"{relation} was {'changed' if entry else 'dropped'} outside Rowcall, which goes on from its own last version."
    )
    if not versions.seals.checksum(relation):
        text = f"{relation} was not built by Rowcall, which builds it anew."
    if entry and not entry.is_view and (node.is_stateful or not versions.seals.checksum(relation)):
        text += f" What it held is in {versions.set_aside(relation).kept_as}."
    if node.is_stateful:
        text += " To go on from a table as you have made it, run `rowcall build --take-over` right after the change."
    return Attention("error", node.kind, node.name, text)


def to_undo(graph: Graph, built: Collection[str], unsound: Collection[str], published: Collection[str]) -> set[str]:
    """Of the nodes that were built, those whose history must not keep this build's rows.

    Those failed or stand on a failure, and nothing was `published` over that. One that is only held back by another
    model of its pipeline keeps its rows: its source may never give them again.
    """
    accepted = graph.upstream(published)
    return {id for id in built if graph.nodes[id].is_stateful and id in unsound and id not in accepted}
