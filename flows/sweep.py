"""Does everything that is due, on a schedule and when the listener starts. It catches whatever events missed."""

from rowcall.api import (
    flow,
    load_flows,
    raise_alerts,
    read_project,
    request_drift_check,
    require_success,
    run_subflow,
    trim_ledger,
)


@flow(name="sweep", flow_run_name="sweep")
def sweep(target: str | None = None) -> None:
    """What enrichment changes is built by the transform that its own event starts."""
    project = read_project(target)
    reports = [run_subflow(project, load, source=source) for source, load in load_flows(project).items()]
    reports.append(run_subflow(project, "transform"))
    if request_drift_check(project):
        reports.append(run_subflow(project, "transform"))
    if project.enrichments:
        reports.append(run_subflow(project, "enrich"))
    if project.lakehouse:
        reports.append(run_subflow(project, "lakehouse", check=True))
    raise_alerts(project)
    trim_ledger(project)
    require_success(*reports)


if __name__ == "__main__":
    sweep()
