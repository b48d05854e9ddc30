"""Takes over what dbt had built before Rowcall's first build, with the history in it."""

import json
from collections.abc import Mapping
from dataclasses import replace

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import SettingsError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState
from rowcall.ledger.publications import Address
from rowcall.ledger.recovery import forget_builds
from rowcall.ledger.state import get_state, set_state
from rowcall.ledger.tables import read_tables
from rowcall.transform.versions import Versions
from rowcall.warehouse.interface import Session

_TAKEN_OVER = "taken_over"
"""In the ledger: the tables that were there at the first build, and that no model has claimed yet."""
_TARGET = "dbt_target"


def is_taken_over(db: Session) -> bool:
    return bool(get_state(db, _TAKEN_OVER))


def require_own_ledger(db: Session, project: Project) -> None:
    """A profile's targets often share a database, and each has tables and history of its own there."""
    if (owner := get_state(db, _TARGET)) and owner != _target(project):
        raise SettingsError(
            f"Rowcall builds {owner} in this database, and a database serves one. To build {_target(project)} here "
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


def take_over(db: Session, project: Project, graph: Graph, versions: Versions, states: Mapping[str, NodeState]) -> None:
    """At the first build, and later for a model whose table was there by then, such as one that was disabled.

    It changes no table of the user's, and is recorded at once or not at all.
    """
    seals, raw_tables, noted = versions.seals, read_tables(db), get_state(db, _TAKEN_OVER)
    found = {r for r in seals.catalog.keys() - raw_tables.keys() if not r.schema.startswith(LEDGER)}
    unclaimed = set(map(Relation.parse, json.loads(noted))) if noted else found
    nodes = [node for node in graph.built.values() if not noted or node.home in unclaimed]
    if noted and not nodes:
        return
    is_adopted = not project.has_rowcall_layout
    taken: list[Relation] = []
    outdated: list[Relation] = []
    for node in nodes:
        assert node.relation
        for address in node.addresses:
            entry = versions.addresses.get(address)
            if not entry and (address != node.home or address in raw_tables):
                continue  # What stands there is not dbt's.
            exists = address in seals.catalog
            entry = entry or Address(str(address), str(node.pipeline), is_adopted=is_adopted or exists)
            if node.promotion != "dbt" and not (seals.is_intact(address) and versions.at(address)):
                progress.say(f"Taking over {address}")
                version = versions.keep(address, "taken over") if exists else None
                entry = entry.holding(version)
                taken.append(address)
                if node.is_stateful and address == node.home:
                    versions.set_baseline(node.relation, version if version and version.rows else None)
                    outdated.append(node.relation)
            reads = ",".join(parent.id for parent in graph.inputs(node)) if node.promotion != "copy" else None
            versions.addresses[address] = replace(entry, node_id=node.id, pipeline=str(node.pipeline), reads=reads)
        if node.is_stateful and node.relation == node.home and not seals.is_intact(node.relation):
            (taken if _take_over_in_place(node, versions, states.get(node.id)) else outdated).append(node.relation)
    for pipeline, version_ids in versions.unrecorded().items():
        versions.record(pipeline, version_ids, {"note": "taken over as it stood"})
    with db.transaction():
        versions.save()
        seals.close(taken)
        seals.open(outdated, is_outdated=True)
        set_state(db, _TARGET, _target(project))
        set_state(db, _TAKEN_OVER, json.dumps(sorted(map(str, unclaimed - {node.home for node in nodes}))))


def _take_over_in_place(node: Node, versions: Versions, state: NodeState | None) -> bool:
    """False if the working copy must first be put back, since it holds rows of a build that failed."""
    relation, seals = node.relation, versions.seals
    assert relation
    if seals.is_open(relation) and versions.baseline(relation):
        return False
    is_table = relation in seals.catalog and not seals.catalog[relation].is_view
    published = node.address and versions.at(node.address)
    if is_table and published and state and not state.is_sound and not seals.checksum(relation):
        versions.keep(relation, "set aside")
        versions.set_baseline(relation, published)
        return False
    versions.set_baseline(relation, versions.keep(relation, "taken over") if is_table else None)
    return True
