"""The steps that flows are made of. Each commits as it goes, so a retry goes on from the last commit.

Each imports its own engine, so that a load does not wait for the imports of a build.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from rowcall.config.project import Project
from rowcall.core.errors import Incomplete, Message, Report, TransientError, unredacted
from rowcall.core.retries import retried
from rowcall.dbt_project.layer import Layer, LayerFailed, NodeResults
from rowcall.enrich.providers import has_model
from rowcall.enrich.report import EnrichmentResult, EnrichReport
from rowcall.events.announce import (
    announce_alert,
    announce_build,
    announce_enrichment,
    announce_lakehouse,
    announce_load,
    announce_verification,
)
from rowcall.events.run_log import log_build
from rowcall.lakehouse.report import LakehouseReport
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.retention import has_old_entries, sum_up_old_entries
from rowcall.operations.erase.excluded import clear_excluded_columns
from rowcall.operations.load import load
from rowcall.orchestration.boundary import flow, guarded
from rowcall.orchestration.coalescing import coalesced
from rowcall.orchestration.workers import read_project
from rowcall.prefect_internals import store_parameters_as
from rowcall.sources.kinds import open_source, open_sources
from rowcall.sources.verification import VerifyReport
from rowcall.transform.report import BuildReport
from rowcall.transform.request import BuildRequest, read_event_times, read_variables

# Equal arguments do not mean an equal answer: the source moves on.
_UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
_FAILURES_SHOWN = 20
R = TypeVar("R")


@guarded
def load_source(
    source: str, target: str | None = None, paths: list[str] | None = None, resync: list[str] | None = None
) -> LoadReport:
    """The whole body of a load flow: loads what is new, announces it, and fails the run if anything was refused."""
    project = read_project(target)
    opened = open_source(project, source)
    name = opened.task_name
    named = _load.with_options(name=name.replace(" ", "-"), task_run_name=f"{name} of {{source}}")
    may_pile_up = opened.scheduled_every and resync is None  # A schedule does not wait for the last run to end.
    with coalesced(project, f"load-{source}") if may_pile_up else nullcontext(True) as is_needed:
        report = named(source, project.target, paths, resync) if is_needed else LoadReport(source)
    announce(project, report)
    require_success(report)
    return report


@task(**_UNCACHED)
@retried
@guarded
def _load(source: str, target: str, paths: list[str] | None, resync: list[str] | None) -> LoadReport:
    return load(read_project(target), source, paths, resync)


@guarded
def build(
    project: Project,
    *,
    full_refresh: bool = False,
    select: str | None = None,
    take_over: bool = False,
    publish: str | None = None,
    reason: str = "",
    exclude: str | None = None,
    vars: str | None = None,
    event_time_start: str | None = None,
    event_time_end: str | None = None,
) -> BuildReport:
    """Builds and tests the models that are due, a subflow for each layer, audits them, and publishes what passes."""
    from rowcall.transform.build import build as build_models

    event_times = read_event_times(event_time_start, event_time_end)
    request = BuildRequest(select, exclude, full_refresh, read_variables(vars), event_times, publish, reason)
    with coalesced(project, "transform") if request.is_plain and not take_over else nullcontext(True) as is_needed:
        if not is_needed:
            return BuildReport()
        for problem in retried(clear_excluded_columns)(project)[1]:  # Of a sync that was cut off.
            get_run_logger().warning(problem)
        report = retried(build_models)(project, request, take_over=take_over, runner=_build_layer, step=_as_task)
    log_build(report)
    return report


def _as_task(name: str, work: Callable[[], R]) -> R:
    """Runs a step of a build as a task. Prefect is not given its result, which it would search for futures."""
    results: list[R] = []

    @task(name=name, task_run_name=name, **_UNCACHED)
    @guarded
    def step() -> None:
        results.append(work())

    step()
    return results[0]


@flow(name="dbt-layer", flow_run_name="dbt {layer.name}", validate_parameters=False)
def _build_layer(layer: Layer) -> NodeResults:
    """One dbt invocation, with each node as a task."""
    from rowcall.prefect_internals.dbt_runner import run_layer_as_tasks  # dbt takes seconds to import.

    results = run_layer_as_tasks(layer)
    if any(result.status == "failed" for result in results.values()):
        raise LayerFailed(results)
    return results


def _only_its_name(parameters: dict[str, Any]) -> dict[str, Any]:
    """Prefect would store all of the layer, whose dbt variables can hold a secret."""
    return {"layer": parameters["layer"].name}


store_parameters_as(_build_layer, _only_its_name)


@guarded
def enrich_rows(project: Project, names: list[str] | None = None, *, retry_failed: bool = False) -> EnrichReport:
    """Asks the language model about the rows that have no answer yet, a task for each enrichment."""
    from rowcall.enrich.run import chosen

    names = chosen(project, names)
    if not has_model(project):
        get_run_logger().info("The target has no language model, so nothing is asked.")
        return EnrichReport()
    is_special = retry_failed or set(names) != project.enrichments.keys()
    with nullcontext(True) if is_special else coalesced(project, "enrichment") as is_needed:
        return EnrichReport(tuple(_enrich(name, project.target, retry_failed) for name in names if is_needed))


@task(name="enrich-rows", task_run_name="enrich {name}", **_UNCACHED)
@retried
@guarded
def _enrich(name: str, target: str, retry_failed: bool) -> EnrichmentResult:
    from rowcall.enrich.run import run_enrichment

    return run_enrichment(read_project(target), name, retry_failed=retry_failed)


@guarded
def write_lakehouse(project: Project, *, check: bool = False) -> LakehouseReport:
    """Brings the Delta tables to what the warehouse holds, as a task with retries."""
    if not project.lakehouse:
        return LakehouseReport()
    with nullcontext(True) if check else coalesced(project, "lakehouse") as is_needed:
        return _write_lakehouse(project.target, check) if is_needed else LakehouseReport()


@task(name="write-lakehouse", **_UNCACHED)
@retried
@guarded
def _write_lakehouse(target: str, check: bool) -> LakehouseReport:
    from rowcall.lakehouse.update import update_lakehouse

    return update_lakehouse(read_project(target), check=check)


@guarded
def verify_sources(project: Project, sources: list[str] | None = None, *, mend: bool = False) -> list[Report]:
    """Compares raw tables with their sources, a task for each. One that cannot be reached holds up no other."""
    daily = [name for name, source in open_sources(project).items() if source.is_verified_daily]
    reports: list[Report] = []
    for name in daily if sources is None else sources:
        try:
            reports.append(_verify(name, project.target, mend))
        except TransientError as error:
            reports.append(VerifyReport.of_error(name, error))
    return reports


@task(name="verify-source", task_run_name="verify {source}", **_UNCACHED)
@retried
@guarded
def _verify(source: str, target: str, mend: bool) -> VerifyReport:
    from rowcall.operations.verify import verify

    return verify(read_project(target), source, repair=mend)


@guarded
def announce(project: Project, report: Report) -> None:
    """Attaches a report's counts to the flow run, and emits its alerts and the event that starts the next flow."""
    match report:
        case LoadReport():
            announce_load(project, report)
        case BuildReport():
            announce_build(project, report)
        case EnrichReport():
            announce_enrichment(project, report)
        case LakehouseReport():
            announce_lakehouse(project, report)
        case VerifyReport():
            announce_verification(project, report)


@guarded
def raise_alerts(project: Project) -> None:
    """Emits the alerts for what goes wrong by nothing happening."""
    from rowcall.operations.status import read_alerts

    with open_warehouse(project).read() as db:
        for alert in read_alerts(db, project):
            announce_alert(project, alert)


@guarded
def request_drift_check(project: Project) -> bool:
    """Has the next build compare the incremental models that have changed with their full refresh, if there are any."""
    from rowcall.operations.drift import request_comparison

    return retried(request_comparison)(project)


@guarded
@retried
def trim_ledger(project: Project) -> None:
    """Sums up the ledger's entries of syncs, builds and model calls that are over 30 days old."""
    warehouse = open_warehouse(project)
    with warehouse.read() as db:
        if not has_old_entries(db):
            return
    with warehouse.write() as db:
        sum_up_old_entries(db)


def choose_target() -> dict[str, str]:
    """The step of prefect.yaml that gives its deployments their target. Wrong settings stop the deployment here."""
    return {"target": read_project().target}


def require_success(*reports: Report) -> None:
    """Fails the flow run if any of the reports has a failure."""
    if failures := [failure for report in reports for failure in report.failures]:
        more = [f"and {len(failures) - _FAILURES_SHOWN:,} more"] if len(failures) > _FAILURES_SHOWN else []
        lines = [*failures[:_FAILURES_SHOWN], *more]
        message = Message("\n".join(lines), "\n".join(map(unredacted, lines)))
        raise Incomplete(message, reports[0] if len(reports) == 1 else None)
