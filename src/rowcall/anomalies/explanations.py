"""Tells why a gross change is no error: somebody has caused it on purpose, or the table's past cannot rule it out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from rowcall.anomalies.profile import PUBLICATIONS_NEEDED, VOLUME, Anomaly, Profile, Reading
from rowcall.audit.run import Audit
from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.names import ENRICHED, HISTORY_SUFFIX
from rowcall.dbt_project.graph import Node
from rowcall.ledger.enrichments import read_enrichments
from rowcall.ledger.profiles import AN_ERASURE, EVERY_MODEL

_AN_EDIT, _A_BACKFILL = "an edit", "a backfill"


@dataclass
class Explanations:
    """Nodes are given by their ids."""

    audit: Audit
    project: Project
    refreshed: Collection[str]
    backfilled: Collection[str]

    def note_in(self, profiles: Mapping[str, Profile], commands: Mapping[str, str], due: Collection[str]) -> None:
        """Notes in each profile what will explain its table's next change, in this build or a later one."""
        graph = self.audit.graph
        causes = [(graph.downstream([*self.refreshed, *self.backfilled]).intersection(due), _A_BACKFILL)]
        for node in self.audit.nodes if commands else ():
            name = str(node.relation).removesuffix(HISTORY_SUFFIX) if node.kind == "source" else EVERY_MODEL
            if name in commands and (node.kind == "source" or node.id in due):
                causes.append((graph.downstream([node.id]), commands[name]))
        for ids, cause in causes:
            for id in ids & profiles.keys():
                profiles[id].explained_by = cause

    def code(self, node: Node) -> str:
        """Changes with an edit of a model, of one above it, of a prompt above it, or of a raw table's settings."""
        audit = self.audit
        if node.kind == "source":
            state = audit.tables.get(node.relation) if node.relation else None
            tables = getattr(self.project.sources.get(state.source) if state else None, "tables", None)
            own = tables.get(node.relation.name) if node.relation and isinstance(tables, dict) else None
            return digest(own.model_dump_json(exclude_defaults=True) if own else None)
        above = audit.graph.source_tables(node.id) if self._answers else ()
        return digest(audit.entries[node.id].code, [self._answers[name] for name in above if name in self._answers])

    @cached_property
    def _answers(self) -> dict[str, str | None]:
        return {f"{ENRICHED}.{name}": state.version for name, state in read_enrichments(self.audit.db).items()}

    def cause(self, node: Node, before: Profile, reading: Reading, anomaly: Anomaly) -> str:
        """A command explains only the number of a source's rows, and an erasure none that a load has deleted."""
        if before.code not in ("", self.code(node)):
            return _AN_EDIT
        if anomaly.figure == "growth" and node.id in self.audit.graph.upstream(self.backfilled):
            return _A_BACKFILL
        is_by_loads = before.explained_by == AN_ERASURE and 2 * (reading.deleted - before.deleted) > (before.rows or 0)
        return "" if node.kind == "source" and (anomaly.check != VOLUME or is_by_loads) else before.explained_by

    def doubt(self, node: Node, before: Profile, anomalies: Sequence[Anomaly]) -> str:
        """Gives a sentence on why a change that has no known cause may still be right."""
        if before.publications < PUBLICATIONS_NEEDED:
            return f"With {PUBLICATIONS_NEEDED} publications of history, that would hold it back."
        graph = self.audit.graph
        above = [up for id in graph.upstream([node.id]) if (up := graph.nodes[id]).kind == "model"]
        if anomalies[0].figure == "loss" and any(up.rebuild_every is not None for up in above):
            return "Its SQL reads the clock, so it may empty by design."
        have_fallen = all(each.figure == "sizes" and each.side < 0 for each in anomalies)
        if have_fallen and any((query := self.audit.query_of(up)) and query.find(exp.AggFunc) for up in above):
            return "They may be the totals of a period that has only begun."
        return ""
