"""Builds and tests the dbt models that are due, a subflow for each layer, audits them, and publishes what passes."""

from prefect import flow

from rowcall.audit.announce import announce_findings
from rowcall.config.read import read_project
from rowcall.events.announce import announce_build
from rowcall.orchestration.outcome import require_success
from rowcall.orchestration.retries import retried
from rowcall.transform.build import build
from rowcall.transform.layer import Layer, LayerFailed, Outcomes
from rowcall.transform.report import BuildReport


@flow(name="dbt-layer", flow_run_name="dbt {layer.name}", persist_result=False, validate_parameters=False)
def dbt_layer(layer: Layer) -> Outcomes:
    """One dbt invocation, with each node as a task."""
    from rowcall.orchestration.dbt_runner import run_layer_as_tasks  # dbt takes seconds to import.

    outcomes = run_layer_as_tasks(layer)
    if any(outcome.status == "failed" for outcome in outcomes.values()):
        raise LayerFailed(outcomes)
    return outcomes


@flow(name="transform", flow_run_name="transform", persist_result=False)
def transform(target: str | None = None, full_refresh: bool = False) -> BuildReport:
    """A failure holds back the pipelines that rest on it. The others are built and published."""
    project = read_project(target)
    report = retried(build)(project, full_refresh=full_refresh, runner=dbt_layer)
    announce_build(project, report)
    announce_findings(project, report.findings)
    return require_success(report)


if __name__ == "__main__":
    transform()
