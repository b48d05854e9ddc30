"""A whole transform, under the warehouse's lock. It starts dbt only if something may be due."""

from collections.abc import Collection
from contextlib import chdir
from typing import TYPE_CHECKING

from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.errors import SettingsError
from rowcall.core.garbage_collection import reduce_gc
from rowcall.dbt_project.layer import LayerRunner, run_layer
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.reading import selected
from rowcall.dbt_project.run_hooks import as_one_run
from rowcall.enrich.table import shape_enriched_tables
from rowcall.ledger.builds import read_nodes, read_pipelines
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.publishing.readers import update_readers_file
from rowcall.publishing.state import State
from rowcall.sources.kinds import KINDS
from rowcall.transform.older_code import Code
from rowcall.transform.override import standing_failures
from rowcall.transform.report import BuildReport, PipelineResult, accept_losses, standing_notes
from rowcall.transform.takeover import is_taken_over, require_own_ledger, take_over_again
from rowcall.transform.up_to_date import is_up_to_date, mark_out_of_date, mark_up_to_date
from rowcall.warehouse.interface import Session

if TYPE_CHECKING:
    from rowcall.transform.dbt_session import DbtSession


def build(
    project: Project,
    *,
    full_refresh: bool = False,
    select: str | None = None,
    take_over: bool = False,
    publish: str | None = None,
    reason: str = "",
    also: Collection[str] = (),
    writes_readers_file: bool = True,
    runner: LayerRunner = run_layer,
) -> BuildReport:
    """Builds and tests what is due, and publishes what passes. `runner` runs dbt for one layer.

    `select` makes nodes due, and limits `full_refresh` to them. `take_over` goes on from tables as they stand.
    `publish` is a pipeline that passes over the failures that stand, for that `reason`.
    `also` are the ids of more nodes that are due.
    A caller that is about to write the readers' file anew spares it that with `writes_readers_file`.
    """
    reduce_gc()
    dbt, warehouse = DbtProject.of(project), open_warehouse(project)
    with warehouse.write() as db, chdir(dbt.folder):
        warnings = _prepare(db, project, own_code := Code.of(db, dbt), take_over=take_over)
        if not (full_refresh or select or publish or also) and (idle := _idle_report(db, project, dbt, warnings)):
            own_code.record()
            return idle
        mark_out_of_date(db)
        from rowcall.transform.dbt_session import DbtSession  # With sqlglot and the audit, these are slow to import.
        from rowcall.transform.run import Build

        with as_one_run():
            session = DbtSession.open(project, dbt, warehouse, db)
            own_code.record()
            graph, code = session.graph, dbt.digest()
            wanted = _selected(session, select) if select else set(graph.nodes) if full_refresh else set()
            wanted |= graph.nodes.keys() & also
            override = standing_failures(db, graph, read_nodes(db), publish, reason) if publish else None
            state = State.of(db, graph.databases)
            run = Build(
                session,
                state,
                runner,
                wanted,
                set(wanted) if full_refresh else (),
                override,
                writes_readers_file,
                warnings=warnings,
            )
            report, schedule = run.run(code)
        if not (report.failures or report.passed_over or run.leaves_work):
            mark_up_to_date(db, project, code, dbt.variables_read, schedule.expires_at)
        return report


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
        record_command(db, "build --take-over", "Took the tables as they stood.")
    require_own_ledger(db, project)
    shape_enriched_tables(db, project)
    return warnings


def _idle_report(db: Session, project: Project, dbt: DbtProject, warnings: list[Attention]) -> BuildReport | None:
    if not (is_taken_over(db) and is_up_to_date(db, project, dbt.digest())):
        return None
    update_readers_file(db, after_build=True)
    pipelines = tuple(PipelineResult(p.name, p.status, p.reason) for p in read_pipelines(db).values())
    return BuildReport(warnings=tuple(warnings), pipelines=pipelines, notes=standing_notes(db))


def _selected(session: "DbtSession", select: str) -> set[str]:
    with session.warehouse.lend_to_dbt(session.db):
        ids = selected(session.dbt, select) & session.graph.nodes.keys()
    if not ids:
        raise SettingsError(f"`{select}` selects nothing. `rowcall dbt ls` lists what there is.")
    return ids
