"""The audit's part in a build. A model is checked when it, or something that it reads, was built anew.

Findings stay in the ledger until then, so an error holds its pipeline back until it is fixed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

from rowcall import __version__
from rowcall.audit.allowances import about, is_for, not_allowed, unknown_models, wholly_allowed
from rowcall.audit.baseline import Baselines
from rowcall.audit.budget import Budget
from rowcall.audit.checks.dimensions import Stars
from rowcall.audit.checks.loose_ends import unloaded_sources, unused_models
from rowcall.audit.status import AUDITED_ALLOWANCES, allowances_mark
from rowcall.config.audit import ANOMALIES
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.digest import digest
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.audit import (
    ALL_COMPARED,
    CHANGED_MODELS,
    DRIFT_REQUEST,
    EVERY_MODEL,
    ModelEntry,
    read_findings,
    read_models,
    write_audit,
)
from rowcall.ledger.baselines import read_baselines
from rowcall.ledger.builds import NodeState
from rowcall.ledger.findings import Finding, in_order
from rowcall.ledger.state import get_state, set_state
from rowcall.ledger.tables import TableState, read_tables
from rowcall.warehouse.interface import CatalogEntry, Session, WarehouseError

if TYPE_CHECKING:
    from sqlglot import exp

    from rowcall.audit.probe import Probe

Compiler = Callable[[Sequence[Node]], Mapping[str, str]]
"""Gives the SQL of a full refresh, by node id."""
_OF_THE_PROJECT = ("unused_model", "source_not_loaded", "unreachable_dimension")
_CHECKS, _DRIFT = "the audit", "incremental_drift"


@dataclass
class Audit:
    db: Session
    graph: Graph
    declared: dict[str, Declared]
    states: Mapping[str, NodeState]
    compile: Compiler
    existing: Mapping[Relation, CatalogEntry]
    tables: Mapping[Relation, TableState]
    before: dict[str, ModelEntry]
    known: list[Finding]
    """The findings of the last audit."""
    only_warns: bool = False
    entries: dict[str, ModelEntry] = field(default_factory=dict)
    tried: set[str] = field(default_factory=set)
    """The nodes that dbt has been asked to compile in this build."""

    @classmethod
    def of(
        cls,
        db: Session,
        graph: Graph,
        declared: Mapping[str, Declared],
        states: Mapping[str, NodeState],
        compile: Compiler,
    ) -> "Audit":
        catalog = db.catalog(graph.databases, {node.relation for node in graph.nodes.values() if node.relation})
        stored = catalog, read_tables(db), read_models(db, with_tests=True), read_findings(db)
        return cls(db, graph, dict(declared), states, compile, *stored)

    def __post_init__(self) -> None:
        self.nodes = [node for node in self.graph.nodes.values() if not node.is_test and node.id in self.declared]
        self.columns, self.query_of = cache(self.db.columns), cache(self._read_query)
        self.stored = {node.relation: node for node in self.nodes if node.relation and node.relation in self.existing}
        self.answers = {
            table
            for table, node in self.stored.items()
            if {source.partition(".")[0] for source in self.graph.source_tables(node.id)} == {ENRICHED}
        }
        self.found: dict[str, list[Finding]] = defaultdict(list)
        for finding in self.known:
            if finding.check not in (*_OF_THE_PROJECT, *ANOMALIES):
                self.found[finding.node_id].append(finding)

    def run(
        self,
        project: Project,
        compiled: Mapping[str, str],
        *,
        adopted: Collection[str] = (),
        only: Collection[str] | None = None,
        seconds: float = 0,
        anomalies: "Callable[[Audit], list[Finding]] | None" = None,
    ) -> list[Finding]:
        """`compiled` is the SQL that this build ran, where that is the whole model and not an increment.

        `adopted` are the nodes whose tables were taken over from plain dbt, and that Rowcall has not published since.
        `only` limits the models that are checked. `seconds` is what dbt has taken in this build.
        `anomalies` gives the findings of the checks that need a table's past.
        """
        self.only_warns = project.audit.mode == "warn"
        for node in self.nodes:
            own, more = self.declared[node.id], [a for a in project.audit.allow if is_for(a, node)]
            self.declared[node.id] = replace(own, allowances=(*own.allowances, *more))
        self.entries = {node.id: self._entry(node, compiled.get(node.id)) for node in self.nodes}
        baselines = Baselines(read_baselines(self.db), self.graph, adopted, may_tighten=self._has_all_passed())
        built = [node for node in self.nodes if node.kind in ("model", "snapshot") and self._is_built(node)]
        built = [node for node in built if only is None or node.id in only]
        request, budget = get_state(self.db, DRIFT_REQUEST), Budget.read(self.db)
        budget.balance += seconds * project.audit.budget
        due = self._affordable([node for node in built if self._is_due(node)], _CHECKS, budget, request)
        if due:
            progress.say(f"Auditing {counted(len(due), 'model')}")
        self._compile([node for node in due if not self.entries[node.id].sql_text])
        found = {node.id: self._timed(self._check, node, _CHECKS, budget) for node in due}
        stored = [node for node in built if node.materialized == "incremental" and node.id not in compiled]
        compared = [node for node in stored if self._may_have_drifted(node, found.get(node.id), request, baselines)]
        compared = self._affordable(compared, _DRIFT, budget, request)
        for node in (node for node in built if node.materialized == "incremental" and node not in stored):
            budget.costs[f"{_DRIFT}:{node.id}"] = self.states[node.id].seconds or 0  # It has just run that SQL.
        self._compile(compared)  # Its SQL may hold today's date.
        for node in built:
            if node in due or node in compared:
                findings = found[node.id] if node.id in found else self._timed(self._check, node, _CHECKS, budget)
                if node in stored:
                    is_compared = node in compared
                    findings += (
                        self._timed(self._compare, node, _DRIFT, budget) if is_compared else self._earlier_drift(node)
                    )
                self._judge(node, findings, baselines)
            is_covered = request in (EVERY_MODEL, CHANGED_MODELS) or node in compared or node not in stored
            if node.materialized == "incremental" and is_covered:
                self.entries[node.id] = replace(self.entries[node.id], compared=self.entries[node.id].audited)
        others = [*self._check_project(project), *(anomalies(self) if anomalies else ())]
        findings = in_order([*(f for node in self.nodes for f in self.found[node.id]), *others])
        baselines.save(self.db)
        budget.save(
            self.db, {f"{kind}:{n.id}" for n in self.nodes if n.id in self._costly for kind in (_CHECKS, _DRIFT)}
        )
        write_audit(
            self.db, self.before, self.entries | self._test_entries(), None if findings == self.known else findings
        )
        if request:
            set_state(self.db, DRIFT_REQUEST, "")
        is_owed = any(e.materialized == "incremental" and e.compared != e.audited for e in self.entries.values())
        set_state(self.db, ALL_COMPARED, "" if is_owed else "yes")
        set_state(self.db, AUDITED_ALLOWANCES, allowances_mark(project))
        return findings

    @cached_property
    def _costly(self) -> set[str]:
        entries = ((node.id, self.existing.get(node.relation)) for node in self.graph.nodes.values() if node.relation)
        return self.graph.downstream(id for id, entry in entries if entry and entry.is_costly)

    def _affordable(self, nodes: list[Node], kind: str, budget: Budget, request: str | None) -> list[Node]:
        """A model that is new or edited, that has an error or that somebody has asked about never waits."""
        asked = self.entries if request == EVERY_MODEL else (request or "").split()
        waiting = {
            f"{kind}:{node.id}": node
            for node in nodes
            if node.id in self._costly and self.entries[node.id].audited and node.id not in asked
            if not any(finding.is_error for finding in self.found[node.id])
        }
        admitted = budget.admit(waiting)
        if deferred := [node for check, node in waiting.items() if check not in admitted]:
            progress.say(f"Leaving {kind} of {listed([node.name for node in deferred])} until `audit.budget` allows it")
        return [node for node in nodes if node not in deferred]

    def _timed(self, check: Callable[[Node], list[Finding]], node: Node, kind: str, budget: Budget) -> list[Finding]:
        with self.db.computing_as(node.compute), budget.timing(f"{kind}:{node.id}"):
            return check(node)

    def _has_all_passed(self) -> bool:
        return all(state.status != "failed" for state in self.states.values())

    def _is_due(self, node: Node) -> bool:
        has_crashed = any(f.check == "check_crashed" and f.is_error for f in self.found[node.id])
        return has_crashed or self.entries[node.id].audited != self._mark(node)

    def _compile(self, nodes: Sequence[Node]) -> None:
        if nodes := [node for node in nodes if self.declared[node.id].is_sql and node.id not in self.tried]:
            self.tried.update(node.id for node in nodes)
            for id, sql in self.compile(nodes).items():
                self.entries[id] = replace(self.entries[id], sql_text=sql)

    def _judge(self, node: Node, findings: list[Finding], baselines: Baselines) -> None:
        """An allowance that speaks of a finding has the last word on it.

        What the run's hooks write reaches readers at once, so holding back a view of it would protect nobody.
        """
        allowances = self.declared[node.id].allowances
        spoken_of = [finding for finding in findings if about(finding, allowances)]
        others = baselines.judge(node.id, [finding for finding in findings if finding not in spoken_of])
        standing = [*not_allowed(spoken_of, allowances), *others]
        shows_a_log = node.promotion == "view" and any(parent.is_log for parent in self.graph.inputs(node))
        only_warns = self.only_warns or shows_a_log
        self.found[node.id] = [replace(f, is_warning_only=True) for f in standing] if only_warns else standing
        self.entries[node.id] = replace(self.entries[node.id], audited=self._mark(node))

    def _is_built(self, node: Node) -> bool:
        if node.materialized == "ephemeral":
            return all(self._is_built(self.graph.nodes[id]) for id in node.parents)
        state = self.states.get(node.id)
        return (state is None or state.is_good) and (node.relation is None or node.relation in self.existing)

    def _mark(self, node: Node) -> str:
        """Changes whenever the model's findings might."""
        ids = sorted({*self.graph.upstream([node.id]), *(key.test_id for key in self.declared[node.id].keys)})
        states = [(state.status, state.built_at) for id in ids if (state := self.states.get(id))]
        tables = [self.tables.get(relation) for id in ids if (relation := self.graph.nodes[id].relation)]
        changes = [table.changed_at for table in tables if table]
        above = [self.declared[id] for id in ids if id in self.declared]
        keys = [(sorted(key.columns for key in declared.keys), sorted(declared.foreign_keys)) for declared in above]
        allowances = repr(self.declared[node.id].allowances), self.only_warns
        return digest(__version__, self.graph.code_with_ancestors(node.id), states, changes, keys, allowances)

    def _entry(self, node: Node, sql: str | None) -> ModelEntry:
        last, code = self.before.get(node.id), self.graph.code_with_ancestors(node.id)
        kept_sql, audited = (last.sql_text, last.audited) if last and last.code == code else (None, None)
        return ModelEntry(
            node_id=node.id,
            name=node.name,
            kind=node.kind,
            relation=str(node.relation) if node.relation else None,
            layer=node.layer,
            materialized=node.materialized,
            pipeline=node.pipeline,
            parents=",".join(node.parents),
            code=code,
            sql_text=(sql or kept_sql) if self.declared[node.id].is_sql else None,
            audited=audited,
            compared=last.compared if last else None,
            profile=last.profile if last else None,
        )

    def _test_entries(self) -> dict[str, ModelEntry]:
        """So that `status` and the report can tell, without dbt, which model a test speaks for."""
        tests = (
            (node, ",".join(sorted(self.graph.subjects(node)))) for node in self.graph.nodes.values() if node.is_test
        )
        return {
            test.id: ModelEntry(test.id, test.name, test.kind, None, test.layer, None, None, subjects, "", None, None)
            for test, subjects in tests
        }

    def _read_query(self, node: Node) -> "exp.Query | None":
        from rowcall.audit.model import read_query  # sqlglot is slow to import.

        above = (self.graph.nodes[id] for id in self.graph.upstream([node.id]))
        self._compile([up for up in above if up.kind in ("model", "snapshot") and not self.entries[up.id].sql_text])
        sql = self.entries[node.id].sql_text
        return read_query(self.db, self.columns, sql) if sql else None

    def _probe(self, node: Node) -> "Probe":
        from rowcall.audit.probe import Probe

        self.db.enter_dbt_schema()
        has_repeated_key = any(self.states[key.test_id].status != "passed" for key in self.declared[node.id].keys)
        known = self.stored, self.answers, has_repeated_key, self.declared, self.query_of
        return Probe(self.db, self.graph, node, self.columns, *known)

    def _check(self, node: Node) -> list[Finding]:
        from rowcall.audit.model import audit_model, not_checked

        declared, probe = self.declared[node.id], self._probe(node)
        if not (sql := self.entries[node.id].sql_text):
            return [not_checked(probe, "dbt cannot compile it by itself" if declared.is_sql else "it is not SQL")]
        return audit_model(probe, sql, declared)

    def _may_have_drifted(
        self, node: Node, found: Sequence[Finding] | None, request: str | None, baselines: Baselines
    ) -> bool:
        """Whether to compare it now. Unless asked to, a build does so only where it has a sign. `found` is None if
        nothing about the model has changed."""
        declared, entry = self.declared[node.id], self.entries[node.id]
        if not entry.sql_text or _DRIFT in wholly_allowed(declared.allowances):
            return False
        errors = {finding.check for finding in self.found[node.id] if finding.is_error}
        is_changed = request == CHANGED_MODELS and entry.compared != self._mark(node)
        is_asked = request == EVERY_MODEL or is_changed or node.id in (request or "").split()
        # When a dropped row's partner comes, the increment may have passed that row by.
        is_fixed = found is not None and "join_drops_rows" in errors - {finding.check for finding in found}
        is_new = found is not None and baselines.is_first_look(node.id)
        if node.can_be_refreshed and (is_asked or is_fixed or is_new or _DRIFT in errors):
            return True
        if found is None:
            return False
        from rowcall.audit.checks.drift import is_stuck_empty

        with self.db.computing_as(node.compute):
            return is_stuck_empty(self._probe(node), entry.sql_text)

    def _compare(self, node: Node) -> list[Finding]:
        from rowcall.audit.model import compare_with_full_refresh

        progress.say(f"Comparing {node.name} with its full refresh")
        sql = self.entries[node.id].sql_text or ""
        return compare_with_full_refresh(self._probe(node), sql, self.declared[node.id])

    def _earlier_drift(self, node: Node) -> list[Finding]:
        """A warning stands until the next comparison."""
        earlier = [finding for finding in self.found[node.id] if finding.check == _DRIFT and not finding.is_error]
        return [finding for finding in earlier if not about(finding, self.declared[node.id].allowances)]

    def _check_project(self, project: Project) -> list[Finding]:
        findings = [
            *unused_models(project, self.graph, self.declared),
            *unloaded_sources(self.db, project, self.graph, self.declared, self.existing),
            *self._check_dimensions(),
        ]
        return [
            *(f for f in findings if not f.node_id or not about(f, self.declared[f.node_id].allowances)),
            *unknown_models(project.audit.allow, self.nodes),
        ]

    def _check_dimensions(self) -> list[Finding]:
        try:
            return list(Stars(self.db, self.graph, self.declared, self.columns).unreachable(self._is_built))
        except WarehouseError as error:  # A view can fail only when it is read.
            summary, detail = "The dimensions were not checked: a query failed.", error.detail.splitlines()[0]
            return [Finding("", "not_checked", "dimensions", summary, "", detail)]
