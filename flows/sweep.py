"""Does everything that is due, on a schedule and when the listener starts. It catches whatever events missed."""

from prefect import flow

from rowcall.config.read import read_project
from rowcall.orchestration.outcome import require_success
from rowcall.orchestration.sweep import SweepReport, attempt, loadable, raise_alerts


@flow(name="sweep", flow_run_name="sweep", persist_result=False)
def sweep(target: str | None = None) -> SweepReport:
    """What enrichment changes is built by the transform that its own event starts."""
    project = read_project(target)
    failures = []
    for source, load in loadable(project):
        failures += attempt(project, load, source=source)
    failures += attempt(project, "transform")
    if project.enrichments:
        failures += attempt(project, "enrich")
    raise_alerts(project)
    return require_success(SweepReport(tuple(failures)))


if __name__ == "__main__":
    sweep()
