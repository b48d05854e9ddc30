"""Records what a build has left each pipeline's readers with, and why."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cache

from rowcall.core.errors import Message, unredacted
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.files import DbtFolder
from rowcall.dbt_project.git import Checkout
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import PipelineState, PipelineStatus, read_pipelines, write_pipelines
from rowcall.ledger.causes import arrivals_since
from rowcall.ledger.checksums import RecordedChecksum
from rowcall.ledger.enrichments import read_enrichments
from rowcall.ledger.publications import INPUTS, MEASURES, PublicationLedger
from rowcall.publishing.state import State
from rowcall.transform.holds import Hold
from rowcall.transform.report import PipelineResult
from rowcall.warehouse.interface import Session


def find_causes(
    db: Session,
    graph: Graph,
    ledger: PublicationLedger,
    watched: Mapping[str, RecordedChecksum],
    folder: DbtFolder,
    notes: Mapping[str, str],
    measure: Callable[[str], object],
) -> dict[str, Mapping[str, object]]:
    """Says, for each pipeline whose readers now have something else, what has led to it.

    `folder` is the dbt project's. `notes` are causes that only the caller knows, by pipeline. `measure` gives
    the MEASURES of a node.
    """
    causes: dict[str, Mapping[str, object]] = {}
    code, versions = cache(lambda: _code(folder)), cache(lambda: _versions(db))
    for name, version_ids in ledger.unrecorded().items():
        last = ledger.last_publication(name)
        before = last.version_ids if last else {}
        entries = (ledger.addresses[Relation.parse(a)] for a, id in version_ids.items() if before.get(a) != id)
        published = [entry.node_id for entry in entries if entry.node_id]
        ancestry = [graph.nodes[id] for id in graph.upstream(published)]
        sources = [node for node in ancestry if node.kind == "source"]
        earlier = (json.loads(each.cause) for each in reversed(ledger.publications) if each.pipeline == name)
        then: dict[str, str] = next((cause[INPUTS] for cause in earlier if INPUTS in cause), {})
        now = {node.id: node.definition for node in ancestry if node.kind != "source"}
        now |= {node.id: str(watched[node.sql_name].checksum) for node in sources if node.sql_name in watched}
        now |= {node.id: versions()[node.home] for node in sources if _is_enriched(node) and node.home in versions()}
        changed = [node for node in ancestry if then and node.id in now and then.get(node.id) != now[node.id]]
        cause = arrivals_since(db, {str(node.home) for node in sources}, last.published_at if last else None)
        if answers := [now[node.id] for node in changed if _is_enriched(node) and node.id in then]:
            cause["answers"] = sorted(set(answers))
        if others := {str(node.home) for node in changed if node.kind == "source" and not _is_enriched(node)}:
            cause["changed_by_others"] = sorted(others)
        if note := notes.get(name) or (None if then else "first built by Rowcall"):
            cause["note"] = note
        cause |= {"edited": sorted(node.name for node in changed if node.kind != "source"), **code()}
        if dropped := sorted(
            a for a in before.keys() - version_ids.keys() if Relation.parse(a) not in ledger.addresses
        ):
            cause["dropped"] = dropped
        inputs = {id: mark for id, mark in (then | now).items() if id in graph.nodes}
        causes[name] = cause | {INPUTS: inputs, MEASURES: {id: measure(id) for id in published}}
    return causes


def _is_enriched(node: Node) -> bool:
    return node.kind == "source" and node.home is not None and node.home.schema == ENRICHED


def _versions(db: Session) -> dict[Relation | None, str]:
    states = (state for state in read_enrichments(db).values() if state.version)
    return {Relation(ENRICHED, s.name): f"version {s.version} of {s.name}, by {s.model}" for s in states}


def _code(folder: DbtFolder) -> dict[str, object]:
    checkout = Checkout.of(folder)
    return {"commit": checkout and checkout.commit, "uncommitted_edits": bool(checkout and checkout.has_edits())}


def record_pipelines(
    db: Session,
    graph: Graph,
    state: State,
    all_holds: Mapping[str, Hold],
    written: Collection[Relation],
    gone: Collection[Relation],
) -> tuple[PipelineResult, ...]:
    """`written` are the addresses that the build has replaced, and `gone` those that it has dropped."""
    before, ledger = read_pipelines(db), state.ledger
    results, after = [], []
    for name, nodes in graph.pipelines().items():
        last, publication = before.get(name), ledger.last_publication(name)
        holds = {
            node: all_holds[node.id] for node in nodes if node.id in all_holds and all_holds[node.id].paused != name
        }
        # What readers already use must not go stale in silence.
        is_used = bool(last and last.published_at) or bool(publication)
        held = {
            node: hold
            for node, hold in holds.items()
            if not hold.is_waiting or (node.address in state.catalog if node.is_published_alone else is_used)
            if not hold.lacks_answers
        }
        status: PipelineStatus = "held back" if held else "skipped" if len(holds) == len(nodes) else "published"
        if not held and (lacking := {node: hold for node, hold in holds.items() if hold.lacks_answers}):
            status, holds = "waiting", lacking
        reasons = list(dict.fromkeys(reason for hold in (held or holds).values() for reason in hold.reasons))
        reason = Message(listed(reasons), listed([unredacted(each) for each in reasons])) if reasons else None
        copied = [
            (str(address) if address.schema != name else address.name, ledger.addresses[address].row_count)
            for address in sorted(written)
            if ledger.addresses[address].pipeline == name
        ]
        is_news = last is None or (last.status, last.reason) != (status, reason)
        alone = tuple(node.name for node in held if node.is_published_alone)
        dropped = tuple(str(address) for address in gone if address.schema == name)
        waiting = tuple(node.name for node, hold in holds.items() if hold.lacks_answers)
        lineage = tuple((str(a), tuple(graph.source_tables(n.id))) for n in nodes for a in n.addresses if a in written)
        results.append(PipelineResult(name, status, reason, tuple(copied), is_news, alone, dropped, waiting, lineage))
        published_at = publication.published_at if publication else last.published_at if last else None
        ancestry = (graph.nodes[id] for id in graph.upstream(node.id for node in nodes))
        tables = ",".join(sorted(str(node.home) for node in ancestry if node.kind == "source"))
        after.append(PipelineState(name, status, reason and str(reason), tables, published_at))
    write_pipelines(db, after)
    return tuple(results)
