"""What to build: what changed since it was last built well, and what is no longer as Rowcall left it.

A node's fingerprint covers its own code and its parents' fingerprints, and a source's covers its last change. So a
changed table or an edited model makes due exactly what lies downstream.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.names import ENRICHED, raw_schema
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState
from rowcall.ledger.checksums import RecordedChecksum
from rowcall.ledger.state import utc_now
from rowcall.ledger.tables import TableState, read_tables
from rowcall.publishing.checksums import Checksums
from rowcall.sources.kinds import open_sources
from rowcall.sources.watched_tables import take_checksums
from rowcall.transform.answers import Wait, find_waits
from rowcall.warehouse.interface import Session

_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Schedule:
    fingerprints: Mapping[str, str]
    due: set[str]
    waiting: set[str]
    """Sources that have no data yet, and what cannot be built or is not needed until they do."""
    watched: Mapping[str, RecordedChecksum]
    """The dbt sources that Rowcall does not load, as they are now."""
    expires_at: datetime | None
    """When the clock alone will make a node due."""
    unanswered: Mapping[str, Wait] = field(default_factory=dict)
    """The enriched sources that lack answers."""
    deferred: set[str] = field(default_factory=set)
    """The nodes below those that would be due."""


def find_due(
    db: Session,
    project: Project,
    graph: Graph,
    states: Mapping[str, NodeState],
    checksums: Checksums,
    wanted: Collection[str],
    *,
    arriving: Collection[Relation] = (),
    excluded: Collection[str] = (),
    answers: Mapping[str, Wait] | None = None,
    only: Collection[str] | None = None,
) -> Schedule:
    """`wanted` are due whatever their state. `arriving` are taken to have just got rows.

    What is `excluded` stays as it is. If that is no good state to build on, so does all below it. `answers` are the
    enrichments that are not ready; without it, nothing waits for one. No node but those of `only` is due.
    """
    now, tables, loaders = utc_now(), read_tables(db), open_sources(project)
    for table in arriving:
        owner = next((name for name, source in loaders.items() if source.may_own(table)), "")
        tables[table] = TableState(tables[table].source if table in tables else owner, now, now)
    # A first load makes all of its source's declared tables.
    loading = {tables[table].source for table in arriving} & loaders.keys()
    existing = {*checksums.catalog, *arriving, *(table for name in loading for table in loaders[name].declared_tables)}
    existing |= db.landing.relations() if db.capabilities.separate_landing else set()  # A build lands them first.
    existing |= {Relation(ENRICHED, name) for name in project.enrichments}
    loaded = {table for table, state in tables.items() if state.source in project.sources or table.schema == ENRICHED}
    others = [
        node
        for node in graph.nodes.values()
        if node.kind == "source" and node.home not in loaded and not node.parents and graph.children[node.id]
    ]
    watched = take_checksums(db, "source", {n.sql_name: n.home if n.is_named else None for n in others})
    changes: dict[str, object] = {node.id: watched[node.sql_name].checksum or now for node in others}
    ends = {id: _period_end(now, n.rebuild_every) for id, n in graph.nodes.items() if n.rebuild_every is not None}
    fingerprints: dict[str, str] = {}
    for node in graph.nodes.values():
        if node.kind == "source" and node.home and node.home in loaded:
            changes[node.id] = tables[node.home].changed_at
        inputs = [fingerprints[parent] for parent in sorted(node.parents)]
        fingerprints[node.id] = digest(
            node.code, inputs, changes.get(node.id), node.declarations, ends.get(node.id), node.context
        )

    def is_usable(node: Node) -> bool:
        if not (node.id in states and states[node.id].is_good):
            return False
        return not node.relation or node.materialized == "table_function" or checksums.is_intact(node.relation)

    def is_stale(node: Node) -> bool:
        is_current = node.id in states and states[node.id].fingerprint == fingerprints[node.id]
        return node.id in wanted or not (is_current and is_usable(node))

    runnable = {id for id, node in graph.nodes.items() if node.runs}
    waiting = find_waiting(project, graph, tables, existing)
    stale = {id for id in runnable - waiting if is_stale(graph.nodes[id])}
    due = graph.downstream(stale | {id for id in wanted if id in graph.nodes}) & runnable
    left = {id for id in due.intersection(excluded) if not graph.nodes[id].is_test}
    due -= left | graph.downstream(id for id in left if not is_usable(graph.nodes[id]))
    expires_at = min((end for id, end in ends.items() if id not in waiting), default=None)
    due = (due if only is None else due.intersection(only)) - waiting
    unanswered = {} if answers is None else find_waits(project, graph, answers, due)
    deferred = due & graph.downstream(unanswered)
    return Schedule(fingerprints, due - deferred, waiting, watched, expires_at, unanswered, deferred)


def _period_end(now: datetime, period: timedelta) -> datetime:
    """Periods count from midnight UTC."""
    return now + period - (now - _EPOCH) % period if period else now


def find_waiting(
    project: Project, graph: Graph, tables: Mapping[Relation, TableState], existing: Collection[Relation]
) -> set[str]:
    with_data = {state.source for state in tables.values() if state.loaded_at}
    schemas_with_data = {table.schema for table, state in tables.items() if state.source in with_data}
    loaders = open_sources(project).values()
    expected = {table for source in loaders for table in source.declared_tables}

    def has_no_data(table: Relation) -> bool:
        """Any other table that is missing is a mistake, which dbt reports."""
        if table in existing:
            return table in tables and table.schema != ENRICHED and tables[table].source not in with_data
        is_raw = project.has_rowcall_layout and table.schema.startswith(raw_schema(""))
        is_ours = table.schema == ENRICHED or is_raw or any(source.may_own(table) for source in loaders)
        return is_ours and not table.database and (table.schema not in schemas_with_data or table in expected)

    sources = {
        id: node.home
        for id, node in graph.nodes.items()
        if node.kind == "source" and node.home and not node.parents and node.is_named and not node.is_observed
    }
    waiting = graph.downstream(id for id, table in sources.items() if has_no_data(table))
    if not waiting:
        return waiting
    # Seeds and generated tables need no source. They wait with their pipeline.
    fed = graph.downstream(id for id, table in sources.items() if id not in waiting and table.schema != ENRICHED)
    skipped: set[str] = set()
    live: set[str] = set()
    for unit in graph.units():
        needs = graph.upstream(node.id for node in unit)
        (skipped if needs & waiting else live).update(needs)
    idle = {id for id in skipped - live - fed if id not in sources}
    needed = graph.upstream(id for id in fed - waiting if not graph.nodes[id].is_test)
    return waiting | graph.downstream(idle - needed)
