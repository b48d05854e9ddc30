"""A whole transform, under the warehouse's lock. It starts dbt only if something may be due."""

from contextlib import chdir
from dataclasses import replace
from typing import TYPE_CHECKING

from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.errors import SettingsError
from rowcall.core.garbage_collection import reduce_gc
from rowcall.dbt_project.layer import LayerRunner, run_layer
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.reading import selected
from rowcall.dbt_project.run_hooks import as_one_run
from rowcall.enrich.table import create_enriched_tables
from rowcall.lakehouse.landing import land
from rowcall.ledger.builds import read_nodes, read_pipelines
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.profiles import A_TAKEOVER, explain_change
from rowcall.publishing.readers import update_readers_file
from rowcall.publishing.state import State
from rowcall.sources.kinds import KINDS
from rowcall.transform.answers import ask_if_overtaken, enriched_sources, note_waits, update_answers
from rowcall.transform.freshness import report_freshness
from rowcall.transform.older_code import Code
from rowcall.transform.override import standing_failures
from rowcall.transform.report import BuildReport, PipelineResult, accept_losses, standing_notes
from rowcall.transform.request import BuildRequest
from rowcall.transform.step import StepRunner, run_step
from rowcall.transform.takeover import is_taken_over, require_own_ledger, take_over_again
from rowcall.transform.up_to_date import is_up_to_date, mark_out_of_date, mark_up_to_date
from rowcall.warehouse.interface import Session

if TYPE_CHECKING:
    from rowcall.transform.dbt_session import DbtSession
    from rowcall.transform.run import Build
    from rowcall.transform.schedule import Schedule

_NOT_REFRESHED = "it waits for answers, so it was not rebuilt. Give `--full-refresh` again after `rowcall enrich`"


def build(
    project: Project,
    request: BuildRequest = BuildRequest(),  # noqa: B008
    *,
    take_over: bool = False,
    writes_readers_file: bool = True,
    runner: LayerRunner = run_layer,
    step: StepRunner = run_step,
) -> BuildReport:
    """Builds and tests what is due, and publishes what passes. `runner` runs dbt for one layer, `step` the rest.

    `take_over` goes on from tables as they stand. A caller that is about to write the readers' file anew spares it
    that with `writes_readers_file`.
    """
    reduce_gc()
    dbt, warehouse = DbtProject.of(project), open_warehouse(project)
    dbt = replace(dbt, variables={**dbt.variables, **request.variables})
    with warehouse.write_for_build() as db, chdir(dbt.folder):
        warnings = _prepare(db, project, own_code := Code.of(db, dbt), take_over=take_over)
        if request.is_plain and (idle := _idle_report(db, project, dbt, warnings)):
            own_code.record()
            return idle
        mark_out_of_date(db)
        from rowcall.transform.dbt_session import DbtSession  # With sqlglot and the audit, it is slow to import.

        with as_one_run():
            session = replace(DbtSession.open(project, dbt, warehouse, db), event_times=request.event_times)
            own_code.record()
            first = replace(_build_of(session, request, runner), writes_readers_file=writes_readers_file, step=step)
            report, schedule, leaves_work = _run_passes(first, code := dbt.digest())
        if not (report.failures or report.passed_over or leaves_work or request.is_one_off):
            mark_up_to_date(db, project, code, dbt.variables_read, schedule.expires_at)
        return replace(report, warnings=(*report.warnings, *warnings, *report_freshness(db, dbt)))


def _run_passes(first: "Build", code: str) -> tuple[BuildReport, "Schedule", bool]:
    """Builds what is due, and then what waited for an enrichment whose input turns out to have all its answers.

    Also gives whether the next build has work even if nothing changes.
    """
    db, project = first.session.db, first.session.project
    run = replace(first, answers=update_answers(db, project, {*enriched_sources(project, first.graph).values()}))
    land(db, project)
    report, schedule = run.run(code)
    leaves_work, expected = run.leaves_work, {wait.enrichment: wait for wait in schedule.unanswered.values()}
    for _ in range(2 * len(expected)):
        if waits := update_answers(db, project, expected):
            ask_if_overtaken(db, project, waits)
            waits = update_answers(db, project, expected)
        if waits == expected:
            break
        land(db, project)
        run = first.next_pass(waits, run.graph.downstream(schedule.unanswered))
        later, schedule = run.run(code)
        report, leaves_work = report.followed_by(later), leaves_work or run.leaves_work
        expected = {wait.enrichment: wait for wait in schedule.unanswered.values()}
    note_waits(db, project, expected)
    unrefreshed = (first.graph.nodes[id] for id in sorted(schedule.deferred.intersection(first.refreshed)))
    warnings = (Attention("warning", n.kind, n.name, _NOT_REFRESHED) for n in unrefreshed if n.is_stateful)
    return replace(report, warnings=(*report.warnings, *warnings)), schedule, leaves_work


def _build_of(session: "DbtSession", request: BuildRequest, runner: LayerRunner) -> "Build":
    """Without a selection, variables and event times make due the nodes to which they matter."""
    from rowcall.transform.run import Build

    db, graph = session.db, session.graph
    one_off = {
        id
        for id, node in graph.nodes.items()
        if (request.variables and node.reads_variables) or (request.event_times and node.batch_size)
    }
    if request.event_times and not any(node.batch_size for node in graph.nodes.values()):
        raise SettingsError("--event-time-start and --event-time-end are for microbatch models, and there is none.")
    wanted = (
        _selected(session, request.select) if request.select else {*(graph.nodes if request.full_refresh else one_off)}
    )
    excluded = _selected(session, request.exclude) if request.exclude else set()
    publish, reason = request.publish, request.reason
    return Build(
        session,
        State.of(db, graph.databases),
        runner,
        wanted=wanted | (graph.nodes.keys() & request.also),
        refreshed=wanted - excluded if request.full_refresh else (),
        excluded=excluded,
        one_off=one_off,
        override=standing_failures(db, graph, read_nodes(db), publish, reason) if publish else None,
    )


def report_if_up_to_date(project: Project) -> BuildReport | None:
    """Gives the report of a build that has nothing to do, or None if one must run. It never starts dbt."""
    dbt = DbtProject.of(project)
    with open_warehouse(project).write() as db, chdir(dbt.folder):
        warnings = _prepare(db, project, own_code := Code.of(db, dbt), take_over=False)
        if idle := _idle_report(db, project, dbt, warnings):
            own_code.record()
        else:
            mark_out_of_date(db)
        return idle


def _prepare(db: Session, project: Project, own_code: Code, *, take_over: bool) -> list[Attention]:
    warnings = [warning for kind in KINDS.values() for warning in kind.before_build(db, project)]
    own_code.refuse_if_older()
    if take_over:
        take_over_again(db, project)
        accept_losses(db)
        explain_change(db, None, A_TAKEOVER)
        record_command(db, "build --take-over", "Took the tables as they stood.")
    require_own_ledger(db, project)
    create_enriched_tables(db.landing, project)
    land(db, project)
    return warnings


def _idle_report(db: Session, project: Project, dbt: DbtProject, warnings: list[Attention]) -> BuildReport | None:
    if not (is_taken_over(db) and is_up_to_date(db, project, dbt.digest())):
        return None
    update_readers_file(db, after_build=True)
    pipelines = tuple(PipelineResult(p.name, p.status, p.reason) for p in read_pipelines(db).values())
    return BuildReport(warnings=(*warnings, *report_freshness(db, dbt)), pipelines=pipelines, notes=standing_notes(db))


def _selected(session: "DbtSession", select: str) -> set[str]:
    with session.warehouse.lend_to_dbt(session.db):
        ids = selected(session.dbt, select) & session.graph.nodes.keys()
    if not ids:
        raise SettingsError(f"`{select}` selects nothing. `rowcall dbt ls` lists what there is.")
    return ids
