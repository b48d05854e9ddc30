"""One build that has work: dbt on the working copies, the audit, the gate, and the report."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from rowcall.audit.declared import read_declared
from rowcall.audit.run import Audit
from rowcall.audit.status import AUDITED_CODE
from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.redact import HIDDEN
from rowcall.core.wording import listed
from rowcall.dbt_project.graph import Node
from rowcall.ledger.builds import NodeState, read_nodes, record_build, write_nodes
from rowcall.ledger.checksums import write_checksums
from rowcall.ledger.commands import record_command
from rowcall.ledger.findings import Finding
from rowcall.ledger.state import set_state, tick
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.diff import keys_of
from rowcall.transform.failing_rows import keep_failing_rows
from rowcall.transform.failures import blocked_nodes, find_blockers
from rowcall.transform.hooks import end_run, is_run_open, start_run
from rowcall.transform.layer import LayerRunner, NodeResult
from rowcall.transform.lost_rows import take_notices
from rowcall.transform.override import Override
from rowcall.transform.pipelines import record_pipelines, record_publications
from rowcall.transform.plan import make_plan
from rowcall.transform.publish import Gate
from rowcall.transform.readers import update_readers_file
from rowcall.transform.report import BuildReport, standing_notes
from rowcall.transform.row_wise import note_code
from rowcall.transform.seals import Seals
from rowcall.transform.snapshots import make_snapshots_permanent
from rowcall.transform.takeover import take_over
from rowcall.transform.undo import keep_baselines, put_back, to_undo
from rowcall.transform.versions import Versions
from rowcall.warehouse.damage import WarehouseDamaged

_KEPT_OLD_ROWS = "its stored rows are from before an edit; `rowcall build --select {} --full-refresh` builds them anew"


class Build:
    def __init__(
        self,
        project: Project,
        session: DbtSession,
        runner: LayerRunner,
        wanted: Collection[str],
        full_refresh: bool,
        override: Override | None,
    ) -> None:
        """It first brings the warehouse to what the ledger says, whatever has happened since the last build."""
        db, graph = session.db, session.graph
        self.project, self.session, self.db, self.graph, self.runner = project, session, db, graph, runner
        self.override = override
        self.refreshed = wanted if full_refresh else ()
        self.refreshes_all = full_refresh and len(wanted) == len(graph.nodes)
        self.declared = read_declared(session.dbt.manifest)
        self.started_at = tick(db)
        self.results: dict[str, NodeResult] = {}
        self.errors: list[Attention] = []
        self.overruled: dict[str, list[str]] = {}
        self.before = read_nodes(db)
        self.seals = Seals(db, graph.databases)
        self.versions = Versions(db, self.seals, session.relocation.schemas)
        take_over(db, project, graph, self.versions, self.before)
        keys = {node.id: keys_of(node, self.declared[node.id]) for node in graph.nodes.values() if node.addresses}
        self.gate = Gate(db, graph, self.versions, keys)
        self.errors += self.gate.mend()
        self.plan = make_plan(db, project, graph, self.before, self.seals, wanted)
        self.due = [node for node in graph.nodes.values() if node.id in self.plan.due]
        self.states = {
            id: self.before.get(id, NodeState(id, node.name)) for id, node in graph.nodes.items() if node.runs
        }
        # Entered before dbt starts: after a kill, these nodes may be half built.
        for node in self.due:
            tables = ",".join(graph.source_tables(node.id))
            state = self.states[node.id]
            self.states[node.id] = replace(state, status="due", message=None, is_sound=False, source_tables=tables)
        write_nodes(db, self.states)
        write_checksums(db, "source", (replace(checksum, is_open=False) for checksum in self.plan.watched.values()))
        self.warnings = put_back(db, self.due, self.versions)
        keep_baselines(self.due, self.versions)
        note_code(db, graph, self.due)
        self.existed = set(self.seals.catalog)

    def run(self, code: str, warnings: list[Attention], *, writes_readers_file: bool) -> BuildReport:
        db, graph, gate = self.db, self.graph, self.gate
        if is_a_run := bool(self.due or is_run_open(db)):
            start_run(self.session, self.due, self.seals.catalog)
        try:
            self._build()
            findings, new_findings = self._audit()
            set_state(db, AUDITED_CODE, code)
            self._accept(findings)
        except RowcallError:
            with suppress(RowcallError):  # Then the next build does it.
                self.seals.refresh()
                put_back(db, self.due, Versions(db, self.seals, {}))
            raise
        gate.publish(self.states, self.refreshed)
        self._build_at_addresses()
        passed_over, notes = self._record_override(), {}
        if self.override and passed_over:
            notes[self.override.pipeline] = f"published over {listed(passed_over)}: {self.override.reason}"
        record_publications(db, graph, self.versions, self.plan.watched, self.session.dbt.files, notes)
        pipelines = record_pipelines(db, graph, gate)
        self.errors += [*(self._update_readers_file() if writes_readers_file else ()), *gate.run_hooks()]
        self.versions.prune(self.project.keep_publications)
        published = (address for node in gate.nodes for address in node.addresses if self.versions.at(address))
        self.seals.keep_only({*(r for r, node in graph.built.items() if self._is_sealed(node)), *published})
        if is_a_run:
            self.errors += end_run(self.session, self.due, self.results.values())
        news, losses = take_notices(db, graph, self._refreshed_well())
        ran = [(graph.nodes[id], result) for id, result in self.results.items()]

        def problems(status: str) -> list[Attention]:
            return [
                Attention("error", n.kind, n.name, o.message or "", o.detail or "")
                for n, o in ran
                if o.status == status
            ]

        report = BuildReport(
            built=tuple(n.name for n, result in ran if result.status in ("passed", "warned") and not n.is_test),
            tests_passed=sum(node.is_test and result.status == "passed" for node, result in ran),
            errors=(*problems("failed"), *self.errors),
            warnings=(*problems("warned"), *warnings, *gate.warnings, *self.warnings),
            pipelines=pipelines,
            findings=tuple(findings),
            new_findings=tuple(new_findings),
            notes=(*news, *self._seen_unchecked(), *(note for note in standing_notes(db) if note not in losses)),
            losses=losses,
            passed_over=passed_over,
        )
        counts = {"models_built": len(report.built), "tests_passed": report.tests_passed}
        record_build(db, self.started_at, **counts, failures=len(report.failures))
        return report

    def _refreshed_well(self) -> set[str]:
        models = (id for id in self.refreshed if self.graph.nodes[id].kind == "model" and id in self.states)
        return {id for id in models if self.declared[id].can_be_refreshed and self.states[id].is_sound}

    def _update_readers_file(self) -> list[Attention]:
        try:
            update_readers_file(self.db, self.versions, after_build=True)
        except (TransientError, WarehouseDamaged):
            raise
        except RowcallError as error:
            return [Attention("error", "file", "for readers", str(error), error.detail)]
        return []

    def _record_override(self) -> tuple[str, ...]:
        """Gives the failures that were passed over, unless something else held the whole pipeline back."""
        if not (override := self.override):
            return ()
        passed = [node.id for node in self.graph.pipelines()[override.pipeline] if node.id not in self.gate.holds]
        reasons = {why for id in self.graph.upstream(passed) for why in self.overruled.get(id, ())}
        outcome = f"Passed over {', '.join(sorted(reasons)) or 'nothing'}. The reason: {override.reason}"
        record_command(self.db, f"publish {override.pipeline}", outcome)
        return tuple(sorted(reasons))

    def _is_sealed(self, node: Node) -> bool:
        """A model that waits for data may stay as it is for long, and must not keep every build from resting."""
        return node.id not in self.plan.waiting or bool(node.relation and self.seals.is_intact(node.relation))

    def _build(self) -> None:
        self.seals.open(node.relation for node in self.due if node.relation)
        refreshed = [node.id for node in self.due if node.id in self.refreshed or self._is_made_anew(node)]
        last = self.plan.due & self.override.tests if self.override else set()
        self.results = self.session.build(
            self.plan.due - last, self.runner, full_refresh=self.refreshes_all, refreshed=refreshed
        )
        if last := last - blocked_nodes(self.graph, [id for id, r in self.results.items() if r.status == "failed"]):
            self.results |= self.session.build(last, self.runner, full_refresh=False)
        self.results = keep_failing_rows(self.db, self.graph, self.results, self.plan.due)
        self.refreshed = [*self.refreshed, *refreshed]
        now = tick(self.db)
        for id, result in self.results.items():
            node, message = self.graph.nodes[id], result.message
            if result.status == "failed" and HIDDEN in (message or ""):  # For `rowcall status`.
                message = f"{message}. `rowcall build` shows the whole error."
            state = replace(self.states[id], name=node.name, status=result.status, message=message)
            if state.is_good:
                relation, fingerprint = str(node.relation) if node.relation else None, self.plan.fingerprints[id]
                state = replace(
                    state, relation=relation, code=self.graph.built_code(node), fingerprint=fingerprint, built_at=now
                )
            self.states[id] = state
        self.warnings += make_snapshots_permanent(self.db, self.graph)
        self.seals.refresh()

    def _is_made_anew(self, node: Node) -> bool:
        """An incremental model may hold history that exists nowhere else, so it starts anew only if it says so."""
        if node.kind == "seed":  # Its columns may have changed.
            return True
        if not node.relation or self.states[node.id].code in (None, self.graph.built_code(node)):
            return False
        if node.materialized == "incremental" and not node.refresh_on_edit and node.relation in self.existed:
            self.warnings.append(Attention("error", node.kind, node.name, _KEPT_OLD_ROWS.format(node.name)))
        return node.refresh_on_edit

    def _audit(self) -> tuple[list[Finding], list[Finding]]:
        """All findings, and the new ones."""

        def is_full_build(node: Node) -> bool:
            """The SQL of an increment would, by now, select nothing."""
            is_refreshed = node.id in self.refreshed and self.declared[node.id].can_be_refreshed
            return node.materialized != "incremental" or node.relation not in self.existed or is_refreshed

        ran = {id: sql for result in self.results.values() for id, sql in result.sql.items()}
        whole_sql = {id: sql for id, sql in ran.items() if is_full_build(self.graph.nodes[id])}
        adopted = {entry.node_id for entry in self.versions.addresses.values() if entry.is_adopted and entry.node_id}
        audit = Audit(self.db, self.graph, self.declared, self.states)
        findings = audit.run(self.project, whole_sql, self.session.compile, adopted=adopted)
        return findings, [finding for finding in findings if finding not in audit.known]

    def _accept(self, findings: list[Finding]) -> None:
        """Decides what goes to readers. Snapshots and incremental models keep this build's rows, or are put back."""
        graph, gate = self.graph, self.gate
        doubts = find_blockers(graph, self.states, self.plan.waiting, findings)
        unsound = graph.downstream(doubts) | self.plan.waiting
        hooks = {id: self.session.relocation.deferred_hooks.get(id, ()) for id in self.results}
        exceptions = {}
        if override := self.override:
            self.overruled, exceptions[override.pipeline] = override.split(
                graph, self.states, self.plan.waiting, findings
            )
        gate.decide(self.states, doubts, self.plan.waiting, hooks, exceptions)
        let_through = {node.id for node in gate.nodes} - gate.holds.keys()
        undone = to_undo(graph, self.plan.due, unsound, let_through)
        for node in self.due:
            if node.is_stateful and node.id not in undone and gate.can_be_kept(node):
                gate.accept(node, anew=node.id in self.refreshed)
        redone = graph.downstream(undone)
        for id, state in self.states.items():
            if id in undone:
                state = replace(state, code=self.before[id].code if id in self.before else None)
            fingerprint = None if id in redone else state.fingerprint
            self.states[id] = replace(state, is_sound=id not in unsound and id not in redone, fingerprint=fingerprint)
        with self.db.transaction():
            self.versions.save()
            write_nodes(self.db, self.states)
            self.seals.close(node.relation for node in self.due if node.relation and node.id not in undone)
        put_back(self.db, [graph.nodes[id] for id in undone], self.versions)

    def _build_at_addresses(self) -> None:
        if not (nodes := self.gate.for_dbt()):
            return
        for id in self.graph.upstream(node.id for node in nodes):  # dbt would reuse their SQL on the working copies.
            if found := self.session.dbt.manifest.nodes.get(id):
                found.compiled, found.extra_ctes_injected, found.extra_ctes = False, False, []
        results = self.session.run("addresses", nodes, self.runner, full_refresh=self.refreshes_all)
        for node in nodes:
            if results[node.id].status in ("passed", "warned"):
                self.gate.mark_published(node, self.states[node.id])
                self.gate.delivered += node.addresses
            else:
                self.results[node.id] = results[node.id]
                self.gate.hold([node], f"{node.kind} {node.name} could not be built at its address")

    def _seen_unchecked(self) -> list[str]:
        """Where a check has failed and readers have the rows all the same."""
        return [
            f"Readers of {node.home} see its new rows all the same: it is {node.ungated}."
            for node in self.gate.nodes
            if node.ungated and node.home in self.seals.catalog
            if node.id in self.gate.holds and not self.gate.holds[node.id].is_waiting
        ]
