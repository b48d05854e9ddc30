"""One build that has work, step by step: each step makes a plan and applies it, and dbt runs in between."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from rowcall.anomalies.run import AnomalyCheck
from rowcall.audit.status import AUDITED_CODE
from rowcall.core.attention import Attention
from rowcall.core.errors import Message, RowcallError, contained
from rowcall.core.names import folded_name
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.artifacts import manifest_text, run_results_text, write_artifacts
from rowcall.dbt_project.declared import declared_exposures
from rowcall.dbt_project.freshness import read_rules
from rowcall.dbt_project.graph import Graph, Node
from rowcall.dbt_project.layer import LayerRunner, NodeResult, forget_compiled_sql
from rowcall.dbt_project.observations import Undeclared
from rowcall.dbt_project.run_hooks import hook_ids
from rowcall.ledger.builds import NodeState, make_due, read_nodes, record_build, write_nodes
from rowcall.ledger.checksums import forget_change_tokens, write_checksums
from rowcall.ledger.commands import record_command
from rowcall.ledger.exposures import write_exposures
from rowcall.ledger.findings import Finding, folded
from rowcall.ledger.observations import write_freshness_rules, write_undeclared
from rowcall.ledger.pauses import paused
from rowcall.ledger.state import set_state, tick, utc_now
from rowcall.ledger.tables import read_tables
from rowcall.publishing.apply import Outcome, Statements, apply
from rowcall.publishing.plan import Plan, plan_pruning
from rowcall.publishing.readers import update_readers_file
from rowcall.publishing.state import State
from rowcall.transform.addresses import Claims, claim_addresses
from rowcall.transform.answers import Wait
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.diff import keys_of
from rowcall.transform.execution import Execution, Work, count_passed_tests, execute, problems
from rowcall.transform.gate import Built, Verdict, as_published, decide, entries_of
from rowcall.transform.holds import Hold, blocked_nodes
from rowcall.transform.hooks import end_run, is_run_open, run_post_hooks, start_run
from rowcall.transform.late_rows import find_late_batches
from rowcall.transform.override import Override
from rowcall.transform.own_writes import plan_own_writes, written_by_nodes, written_by_run_hooks
from rowcall.transform.pipelines import find_causes, record_pipelines
from rowcall.transform.report import BuildReport, standing_notes, take_notices
from rowcall.transform.restore import plan_preparation, plan_republishing, plan_restoring
from rowcall.transform.row_wise import note_code
from rowcall.transform.schedule import Schedule, find_due
from rowcall.transform.snapshots import make_snapshots_permanent
from rowcall.transform.step import StepRunner, run_step
from rowcall.transform.takeover import take_over
from rowcall.transform.undeclared import start_hooks_load_sources, summarise

_KEPT_OLD_ROWS = "its stored rows are from before an edit; `rowcall build --select {} --full-refresh` rebuilds them"


@dataclass
class Build:
    session: DbtSession
    state: State
    runner: LayerRunner
    wanted: set[str] = field(default_factory=set)
    """The nodes that are due whatever their state."""
    refreshed: Collection[str] = ()
    """Those of them that start anew."""
    excluded: Collection[str] = ()
    one_off: Collection[str] = ()
    """The nodes that this build gives other rows than a plain one would, so that they stay due."""
    answers: Mapping[str, Wait] = field(default_factory=dict)
    """The enrichments that models may not read."""
    only: Collection[str] | None = None
    """In a later pass, the nodes that the last one has left waiting for answers."""
    override: Override | None = None
    writes_readers_file: bool = True
    step: StepRunner = run_step
    errors: list[Attention] = field(default_factory=list)
    warnings: list[Attention] = field(default_factory=list)
    leaves_work: bool = False
    """Whether the next build has work even if nothing changes."""

    @property
    def graph(self) -> Graph:
        return self.session.graph

    def run(self, code: str) -> tuple[BuildReport, Schedule]:
        """`code` is the digest of the dbt folder."""
        session, db, graph, state = self.session, self.session.db, self.graph, self.state
        started_at, before = tick(db), read_nodes(db)
        seen, start_hooks = session.observer.seen, hook_ids(session.dbt, "on-run-start")
        write_freshness_rules(db, read_rules(session.dbt, graph))
        write_exposures(db, declared_exposures(session.dbt))
        manifest = manifest_text(session.relocation)
        self.wanted = {*self.wanted, *take_over(session, state, before)}
        claims = self._claim_and_republish()
        if was_cut_off := is_run_open(db):  # Its hooks may have written to any table.
            forget_change_tokens(db, "source")
        schedule, work = self._prepare(before)
        if is_a_run := bool(work.due or was_cut_off) or start_hooks_load_sources(
            graph, session.undeclared, start_hooks
        ):
            start_run(session, self._nodes(work.due), state.catalog)
            if written := written_by_run_hooks(graph, seen, "on-run-start"):
                self.wanted |= self._take_in(written)
                schedule, work = self._prepare(before)
        try:
            self._apply(Plan(hand_to_dbt=[node.relation for node in self._nodes(work.due) if node.relation]))
            self._track_changes(work)
            anomalies = self._anomaly_check(work, schedule)
            done = execute(session, work, self.runner, self.step, anomalies.run)
            set_state(db, AUDITED_CODE, code)
            self.warnings += [*anomalies.warnings, *make_snapshots_permanent(db, graph)]
            undeclared = self._record_observations(session.undeclared, done.results)
            state.checksums.refresh(db)
            self._read_ahead(work)
            with db.same_definitions():
                verdict = decide(graph, state, self._built(work, done, schedule, claims, before))
            outcome = self.step("publish", partial(self._apply, verdict.plan, self._intent(verdict, anomalies)))
        except RowcallError:
            with suppress(RowcallError):  # Then the next build does it.
                apply(db, stored := State.of(db, graph.databases), plan_restoring(self._nodes(work.due), stored))
            raise
        holds = verdict.holds | self._finish_publication(work, verdict, outcome, done.results)
        errors = self._update_readers_file()
        written = written_by_nodes(graph, seen)
        published = [node for node in graph.published if node.id not in holds]
        self.errors += run_post_hooks(session, state, published, written)
        if is_a_run:
            self.errors += end_run(session, self._nodes(work.due), done.results.values())
            written |= written_by_run_hooks(graph, seen, "on-run-end")
        if written:
            undeclared = self._record_observations(undeclared, done.results)
            self._take_in(written)
            errors = self._update_readers_file()
        self.errors += errors
        passed_over = self._record_publications(schedule, verdict, holds, anomalies.accepted, done.findings)
        dropped = [address for address in verdict.plan.unpublish if address not in outcome.errors]
        pipelines = record_pipelines(db, graph, state, holds, outcome.written, dropped)
        self._prune(schedule)
        self._write_artifacts(manifest, work, done, started_at)
        report = replace(self._report(work, done, verdict, holds), pipelines=pipelines, passed_over=passed_over)
        counts = {"models_built": len(report.built), "tests_passed": report.tests_passed}
        record_build(db, started_at, **counts, failures=len(report.failures))
        self.leaves_work |= (
            _reads(undeclared) != _reads(session.undeclared)
            or start_hooks_load_sources(graph, undeclared, start_hooks)
            or not all(verdict.states[id].fingerprint for id in work.due)
        )
        return report, schedule

    def next_pass(self, answers: Mapping[str, Wait], waited: Collection[str]) -> "Build":
        """Gives the same build for the nodes that have waited. dbt's parsed project holds what it has compiled."""
        old, states = self.session, read_nodes(self.session.db)
        session = DbtSession.open(old.project, replace(old.dbt), old.warehouse, old.db)
        passed_over = self.override.tests if self.override else ()
        failed = (id for id, each in states.items() if each.status == "failed" and id not in passed_over)
        only = (session.graph.nodes.keys() & waited) - blocked_nodes(session.graph, failed)
        state, session = State.of(old.db, session.graph.databases), replace(session, event_times=old.event_times)
        return replace(self, session=session, state=state, answers=answers, only=only, errors=[], warnings=[])

    def _nodes(self, ids: Collection[str]) -> list[Node]:
        return [node for node in self.graph.nodes.values() if node.id in ids]

    def _anomaly_check(self, work: Work, schedule: Schedule) -> AnomalyCheck:
        return AnomalyCheck(
            *(self.session.db, self.session.project, self.graph, schedule.fingerprints, work.due, schedule.waiting),
            refreshed=self.refreshed,
            backfilled=self.one_off,
            accepting=self.override.findings if self.override else (),
        )

    def _intent(self, verdict: Verdict, anomalies: AnomalyCheck) -> Statements:
        """Gives what commits with the intent to publish. A model that came out as it was counts as no publication."""
        ledger = self.state.ledger
        before = {address: entry.version_id for address, entry in ledger.addresses.items()}

        def enter() -> None:
            write_nodes(self.session.db, verdict.states)
            changed = (at for at in verdict.plan.publish if ledger.addresses[at].version_id != before.get(at))
            anomalies.save(verdict.states, [self.graph.addresses[address].id for address in changed])

        return enter

    def _track_changes(self, work: Work) -> None:
        for node in (node for node in self._nodes(work.due) if node.is_stateful):
            if copy := node.relation:
                goes_on = self.state.is_table(copy) and not (node.id in work.refreshed and node.can_be_refreshed)
                key = {folded_name(column) for column in node.unique_key}
                self.session.db.track_changes(copy, self.state.checksums.recorded(copy) if goes_on else None, key)

    def _read_ahead(self, work: Work) -> None:
        nodes = [node for node in self._nodes(work.due) if node.promotion != "dbt"]
        addresses = [address for node in nodes if node.promotion == "copy" for address in node.addresses]
        self.session.db.read_ahead([node.relation for node in nodes if node.relation], addresses)

    def _write_artifacts(self, manifest: str, work: Work, done: Execution, started_at: datetime) -> None:
        """A build in which no node ran leaves the results of the last one."""
        artifacts = {"manifest.json": manifest}
        if ran := [node.id for node in self._nodes(work.due)]:
            seconds = (utc_now() - started_at).total_seconds()
            artifacts["run_results.json"] = run_results_text(ran, done.results, seconds)
        self.warnings += write_artifacts(self.session.dbt, artifacts)

    def _update_readers_file(self) -> list[Attention]:
        errors: list[Attention] = []
        if self.writes_readers_file:
            with contained(lambda error: errors.append(Attention.of("error", "file", "for readers", error))):
                update_readers_file(self.session.db, self.state.ledger, after_build=True)
        return errors

    def _record_observations(
        self, before: Mapping[str, Undeclared], results: Mapping[str, NodeResult]
    ) -> dict[str, Undeclared]:
        db, failed = self.session.db, [id for id, result in results.items() if result.status == "failed"]
        after = summarise(db, self.graph, before, self.session.observer.seen, failed)
        write_undeclared(db, before, after)
        self.graph.note_self_reads(id for id, each in after.items() if each.reads_itself)
        return after

    def _take_in(self, written: Collection[Relation]) -> set[str]:
        """Keeps what hooks and macros wrote to models, which are then due as they are under plain dbt. Gives those.

        The warehouse's change tokens do not tell of Rowcall's own writes, so sources among them are read again.
        """
        db = self.session.db
        forget_change_tokens(db, "source", written)
        self.state.checksums.refresh(db)
        plan, changed = plan_own_writes(self.graph, self.state, written)
        self._apply(plan, partial(make_due, db, changed) if changed else None)
        unpublished = (self.graph.nodes[id] for id in changed if self.graph.nodes[id].relation in plan.accept)
        self.leaves_work |= any(node.addresses for node in unpublished)
        return changed

    def _apply(self, plan: Plan, with_intent: Statements | None = None) -> Outcome:
        schemas = self.session.relocation.schemas
        outcome = apply(self.session.db, self.state, plan, schemas=schemas, with_intent=with_intent)
        self.warnings += outcome.warnings
        return outcome

    def _claim_and_republish(self) -> Claims:
        """Brings readers' tables to what the ledger says, whatever has happened since the last build."""
        graph, declared = self.graph, self.session.declared
        keys = {node.id: keys_of(node, declared[node.id]) for node in graph.published}
        claims = claim_addresses(graph, self.state, read_tables(self.session.db), keys)
        self._apply(claims.plan)
        nodes = graph.addresses
        with self.session.db.same_definitions():
            plan = plan_republishing(graph, self.state)
        for address, error in self._apply(plan).errors.items():
            why, node, prefix = _reason(error), nodes[address], f"{address} could not be restored: "
            self.errors.append(Attention("error", node.kind, node.name, f"{prefix}{why}", f"{prefix}{why.detail}"))
        return claims

    def _prepare(self, before: Mapping[str, NodeState]) -> tuple[Schedule, Work]:
        """Finds the due nodes and restores them. It enters them first, since after a kill they may be half built."""
        db, graph = self.session.db, self.graph
        with db.same_definitions():
            schedule = find_due(
                *(db, self.session.project, graph, before, self.state.checksums, self.wanted),
                excluded=self.excluded,
                answers=self.answers,
                only=self.only,
            )
        due = self._nodes(schedule.due)
        states = {id: before.get(id, NodeState(id, node.name)) for id, node in graph.nodes.items() if node.runs}
        for node in (*due, *self._nodes(schedule.deferred)):
            tables = ",".join(graph.source_tables(node.id))
            states[node.id] = replace(states[node.id], status="due", message=None, is_sound=False, source_tables=tables)
        write_nodes(db, states)
        write_checksums(db, "source", (replace(record, is_open=False) for record in schedule.watched.values()))
        forget_change_tokens(
            db, "source", graph.addresses.keys() & {n.home for n in graph.nodes.values() if not n.runs}
        )
        self._apply(plan_preparation(due, self.state))
        note_code(db, graph, due)
        entries = self.state.ledger.addresses.values()
        return schedule, Work(
            schedule.due,
            states,
            {id: each for id, each in schedule.fingerprints.items() if id not in self.one_off},
            late_batches=find_late_batches(self.session, self.state.ledger, due),
            refreshed={node.id for node in due if node.id in self.refreshed or self._starts_anew(node, before)},
            is_full_refresh=len(self.refreshed) == len(graph.nodes),
            last=self.override.tests if self.override else (),
            existing=set(self.state.catalog),
            adopted={entry.node_id for entry in entries if entry.is_adopted and entry.node_id},
        )

    def _starts_anew(self, node: Node, before: Mapping[str, NodeState]) -> bool:
        """An incremental model may hold history that exists nowhere else, so it starts anew only if it says so."""
        if node.kind == "seed":  # Its columns may have changed.
            return True
        code = before[node.id].code if node.id in before else None
        if not node.relation or code in (None, self.graph.built_code(node)):
            return False
        seeds = {id: last.code for id, last in before.items() if id.startswith("seed.")}  # Their rows are data.
        is_edited = node.materialized == "incremental" and code != self.graph.code_with_ancestors(node.id, seeds)
        if is_edited and not node.refresh_on_edit and node.relation in self.state.catalog:
            self.warnings.append(Attention("warning", node.kind, node.name, _KEPT_OLD_ROWS.format(node.name)))
        return node.refresh_on_edit

    def _built(
        self, work: Work, done: Execution, schedule: Schedule, claims: Claims, before: Mapping[str, NodeState]
    ) -> Built:
        return Built(
            due=work.due,
            states=done.states,
            states_before=before,
            findings=done.findings,
            waiting=schedule.waiting,
            unanswered=schedule.unanswered,
            refreshed=work.refreshed,
            hooks={id: self.session.observer.waiting_hooks(id) for id in done.results},
            refusals=claims.refusals,
            leaving=claims.leaving,
            paused=paused(self.session.db, "pipeline"),
            paused_models=paused(self.session.db, "model"),
            override=self.override,
        )

    def _finish_publication(
        self, work: Work, verdict: Verdict, outcome: Outcome, results: dict[str, NodeResult]
    ) -> dict[str, Hold]:
        """Has dbt build at their addresses the nodes that cannot be copied. Gives a hold for each that failed."""
        graph, state, plan = self.graph, self.state, Plan()
        reasons: dict[Node, str] = {
            node: _reason(error) for node in graph.published for a in node.addresses if (error := outcome.errors.get(a))
        }
        if nodes := verdict.for_dbt:
            forget_compiled_sql(self.session.dbt, graph.upstream(node.id for node in nodes))
            at_addresses = self.session.run("addresses", nodes, self.runner, full_refresh=work.is_full_refresh)
        for node in nodes:
            if at_addresses[node.id].status in ("passed", "warned"):
                entries = (entry.holding(None) for entry in entries_of(node, state))
                plan.entries |= {e.relation: as_published(graph, node, e, verdict.states[node.id]) for e in entries}
                outcome.written += node.addresses
            else:
                results[node.id] = at_addresses[node.id]
                reasons[node] = f"{node.kind} {node.name} could not be built at its address"
        for node, reason in reasons.items():
            plan.entries |= {e.relation: replace(e, held_reason=str(reason)) for e in entries_of(node, state)}
        self._apply(plan)
        return {node.id: Hold((reason,)) for node, reason in reasons.items()}

    def _record_publications(
        self,
        schedule: Schedule,
        verdict: Verdict,
        holds: Collection[str],
        accepted: Collection[str],
        findings: Collection[Finding],
    ) -> tuple[str, ...]:
        """Gives the failures that an override passed over, unless something else held its whole pipeline back."""
        db, graph, passed_over, notes = self.session.db, self.graph, [], {}
        if override := self.override:
            passed = [node.id for node in graph.pipelines()[override.pipeline] if node.id not in holds]
            passed_over = sorted(
                {*accepted, *(why for id in graph.upstream(passed) for why in verdict.overruled.get(id, ()))}
            )
            outcome = f"Passed over {', '.join(passed_over) or 'nothing'}. The reason: {override.reason}"
            record_command(db, f"publish {override.pipeline}", outcome)
            if passed_over:
                notes[override.pipeline] = f"published over {listed(passed_over)}: {override.reason}"
        anomalies = [finding for finding in findings if finding.is_anomaly]

        def measure(id: str) -> object:
            above, seconds = graph.upstream([id]) if anomalies or accepted else (), verdict.states[id].seconds
            found = [finding.summary for finding in anomalies if finding.node_id in above]
            found += [f"{t}, accepted" for t in accepted if any(t.endswith(f" {graph.nodes[up].name}") for up in above)]
            return {"seconds": seconds and round(seconds, 2), "anomalies": found}

        causes = find_causes(db, graph, self.state.ledger, schedule.watched, self.session.dbt.files, notes, measure)
        self._apply(Plan(causes=causes))
        return tuple(passed_over)

    def _prune(self, schedule: Schedule) -> None:
        """A changed model that waits for data loses its checksum, or no build would ever count as up to date."""
        graph, ledger, checksums = self.graph, self.state.ledger, self.state.checksums
        unbuilt = schedule.waiting | schedule.deferred
        tracked = {copy for copy, n in graph.built.items() if n.id not in unbuilt or checksums.is_intact(copy)}
        tracked |= set(filter(ledger.at, graph.addresses))
        plan = plan_pruning(ledger, self.session.project.keep_publications, self.session.project.keep_daily)
        self._apply(replace(plan, untrack=sorted(checksums.records.keys() - tracked)))

    def _report(self, work: Work, done: Execution, verdict: Verdict, holds: Mapping[str, Hold]) -> BuildReport:
        db, graph, results = self.session.db, self.graph, done.results
        refreshed = (node for id in work.refreshed if (node := graph.nodes[id]).kind == "model" and node.runs)
        news, losses = take_notices(
            db, graph, {node.id for node in refreshed if node.can_be_refreshed and verdict.states[node.id].is_sound}
        )
        seen_unchecked = [
            f"Readers of {node.home} see its new rows all the same: it is {node.ungated}."
            for node in graph.published
            if node.ungated and node.home in self.state.catalog and node.id in holds and not holds[node.id].is_waiting
        ]
        errors, warnings = problems(graph, results)
        good = (graph.nodes[id] for id, result in results.items() if result.status in ("passed", "warned"))
        return BuildReport(
            built=tuple(node.name for node in good if not node.is_test),
            tests_passed=count_passed_tests(graph, results),
            errors=(*errors, *self.errors),
            warnings=(*warnings, *dict.fromkeys(self.warnings)),
            findings=tuple(folded(done.findings)),
            new_findings=tuple(folded(done.new_findings)),
            notes=(*news, *seen_unchecked, *(note for note in standing_notes(db) if note not in losses)),
            losses=losses,
        )


def _reads(undeclared: Mapping[str, Undeclared]) -> dict[str, object]:
    return {id: (each.reads, each.unobservable) for id, each in undeclared.items() if each.reads or each.unobservable}


def _reason(error: RowcallError) -> Message:
    return Message(str(error).rstrip("."), error.detail.rstrip("."))
