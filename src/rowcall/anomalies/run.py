"""The part of anomalies in a build: which table shows a change first, and what is learned from it.

A profile takes a change in only once that has passed the gate. So a table that is held back is compared with the same
past at each build, until it is fixed or accepted.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import json
from msgspec.structs import replace as replace_fields

from rowcall.anomalies.explanations import Explanations
from rowcall.anomalies.findings import finding_of, worst_by_check
from rowcall.anomalies.judging import judge
from rowcall.anomalies.profile import PUBLICATIONS_NEEDED, VOLUME, Anomaly, Profile, Reading, Suspect
from rowcall.anomalies.series import Grade
from rowcall.anomalies.tables import Tables
from rowcall.audit.allowances import about, not_allowed
from rowcall.audit.run import Audit
from rowcall.config.audit import ANOMALIES
from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.names import HISTORY_SUFFIX
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState
from rowcall.ledger.causes import arrivals_since
from rowcall.ledger.findings import Finding
from rowcall.ledger.profiles import forget_explanations, read_explanations, write_profiles
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Session

_ONLY_COUNTED = "its columns could not be read for a profile, so only its number of rows is checked for anomalies"


@dataclass
class AnomalyCheck:
    """Nodes are given by their ids."""

    db: Session
    project: Project
    graph: Graph
    fingerprints: Mapping[str, str]
    due: Collection[str]
    waiting: Collection[str] = ()
    refreshed: Collection[str] = ()
    backfilled: Collection[str] = ()
    """The nodes that are built with variables or event times of their own."""
    accepting: Collection[tuple[str, str]] = ()
    """The errors that `rowcall publish` accepts, as node and check."""
    accepted: list[str] = field(default_factory=list)
    """The titles of those that it has."""
    warnings: list[Attention] = field(default_factory=list)
    _stored: dict[str, str | None] = field(default_factory=dict)
    _before: dict[str, Profile] = field(default_factory=dict)
    _after: dict[str, Profile] = field(default_factory=dict)
    """What the profiles of the tables that were read become, if these pass."""
    _held: set[str] = field(default_factory=set)
    _held_above: dict[str, Grade] = field(default_factory=dict)

    def run(self, audit: Audit) -> list[Finding]:
        """Gives all findings of anomalies that stand. It writes nothing."""
        tables, findings = Tables(audit, self.due), list[Finding]()
        nodes = [node for node in audit.nodes if tables.has_profile(node) and node.id not in self.waiting]
        for node in nodes:
            self._stored[node.id] = audit.entries[node.id].profile
            stored = _decoded(self._stored[node.id])
            self._before[node.id] = stored if stored and stored.table == node.sql_name else Profile(node.sql_name)
        explanations = Explanations(audit, self.project, self.refreshed, self.backfilled)
        explanations.note_in(self._before, self._commands, self.due)
        marks = {node: mark for node in nodes if (mark := self._mark(audit, node))}
        readings = tables.read({n: self._before[n.id] for n, mark in marks.items() if mark != self._before[n.id].mark})
        self.warnings += [Attention("warning", node.kind, node.name, _ONLY_COUNTED) for node in tables.only_counted]
        for node in nodes:
            known = [f for f in audit.known if f.node_id == node.id and f.check in ANOMALIES]
            allowances = audit.declared[node.id].allowances
            if node in readings:
                found = list(self._check(explanations, node, readings[node], {f.check for f in known if f.is_error}))
                self._after[node.id].mark = marks[node]
            else:
                found = [finding for finding in known if finding.is_error or not about(finding, allowances)]
                if marks.get(node) == self._before[node.id].mark:
                    self._before[node.id].code = explanations.code(node)
            findings += found
            self._held |= {node.id for finding in found if finding.is_error}
        return findings

    def save(self, states: Mapping[str, NodeState], published: Collection[str]) -> None:
        """Call it in the transaction that holds the intent to publish."""
        rested_on, texts = self.graph.upstream(published), {}
        now = tick(self.db) if self._after else None
        for id, profile in self._before.items():
            if id in self._after and id not in self._held and (id not in states or states[id].is_sound):
                profile = replace_fields(self._after[id], taken_at=now, explained_by="", inherited=Grade.NORMAL)
            if id in rested_on:
                profile.publications = min(profile.publications + 1, PUBLICATIONS_NEEDED)
            if profile != _decoded(self._stored[id]):
                texts[id] = json.encode(profile).decode()
        write_profiles(self.db, texts)
        forget_explanations(self.db, self._commands)

    @cached_property
    def _commands(self) -> dict[str, str]:
        return read_explanations(self.db)

    def _mark(self, audit: Audit, node: Node) -> str | None:
        """Changes with the table's rows. None if dbt has not built it well."""
        if node.kind == "source":
            return self.fingerprints[node.id]
        return str(state.built_at) if (state := audit.states[node.id]).is_good else None

    def _check(
        self, explanations: Explanations, node: Node, reading: Reading, standing: Collection[str]
    ) -> Iterator[Finding]:
        """Nothing explains an error that was `standing` before it."""
        before, is_source = self._before[node.id], node.kind == "source"
        anomalies, after = judge(before, reading, is_source=is_source)
        if node.kind == "snapshot" or (node.relation and node.relation.name.endswith(HISTORY_SUFFIX)):
            anomalies = [each for each in anomalies if each.figure != "growth"]  # Each row may get a new version.
        inherited, normal = max(before.inherited, self._held_above.get(node.id, Grade.NORMAL)), set[str]()
        before.suspects = []
        for check, worst in worst_by_check(anomalies).items():
            grade, is_new = worst[0].grade, check not in standing
            if is_new and _follows_from(inherited, grade, check):
                normal.add(check)
                continue
            explanation = explanations.cause(node, before, reading, worst[0]) if is_new else ""
            is_shown = grade == Grade.GROSS or (grade == Grade.MILD and not explanation)
            finding = self._finding(explanations, node, reading, worst, explanation) if is_shown else None
            if finding and finding.is_error and (node.id, check) in self.accepting:
                self.accepted.append(finding.title)
                finding, normal = None, normal | {check}
            elif explanation and check != VOLUME:  # That rows were once taken out must not excuse a later loss.
                normal.add(check)
            if is_held := bool(finding and finding.is_error):
                before.suspects += [Suspect(each.figure, each.column, each.side, each.rows) for each in worst]
            self._pass_down(node, grade, is_held=is_held)
            yield from [finding] if finding else ()
        after = judge(before, reading, is_source=is_source, accepted=normal)[1] if normal else after
        self._after[node.id] = replace_fields(after, code=explanations.code(node))

    def _pass_down(self, node: Node, grade: Grade, *, is_held: bool) -> None:
        """A change that passes may reach a table below only in a later build, so that table's profile notes it."""
        for id in self.graph.downstream([node.id]).intersection(self._before) - {node.id}:
            if is_held:
                self._held_above[id] = grade
            else:
                self._before[id].inherited = max(self._before[id].inherited, grade)

    def _finding(
        self, explanations: Explanations, node: Node, reading: Reading, anomalies: Sequence[Anomaly], explanation: str
    ) -> Finding | None:
        """Gives None if it is allowed."""
        audit, graph, before = explanations.audit, self.graph, self._before[node.id]
        declared, cause = (
            audit.declared[node.id],
            arrivals_since(self.db, graph.source_tables(node.id), before.taken_at),
        )
        pipelines = sorted({name for id in graph.downstream([node.id]) if (name := graph.nodes[id].pipeline)})
        finding = finding_of(node, declared, anomalies, reading, cause, pipelines)
        if anomalies[0].grade < Grade.GROSS or audit.only_warns:
            finding = replace(finding, is_warning_only=True)
        elif excuse := f"It follows {explanation}." if explanation else explanations.doubt(node, before, anomalies):
            finding = replace(finding, summary=f"{finding.summary} {excuse}", is_warning_only=True)
        return next(not_allowed([finding], declared.allowances), None)


def _decoded(text: str | None) -> Profile | None:
    return json.decode(text, type=Profile) if text else None


def _follows_from(above: Grade, grade: Grade, check: str) -> bool:
    """Whether a change above a table may be the cause of this one."""
    if grade == Grade.GROSS:
        return above == Grade.GROSS or (above == Grade.BY_DESIGN and check == VOLUME)
    return grade == Grade.MILD and above > Grade.NORMAL
