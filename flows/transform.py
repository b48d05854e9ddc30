"""Builds and tests the dbt models that are due, a subflow for each layer, audits them, and publishes what passes."""

from rowcall.api import Report, announce, build, flow, read_project, require_success


@flow(name="transform", flow_run_name="transform")
def transform(
    target: str | None = None,
    full_refresh: bool = False,
    select: str | None = None,
    take_over: bool = False,
    publish: str | None = None,
    reason: str = "",
    exclude: str | None = None,
    vars: str | None = None,
    event_time_start: str | None = None,
    event_time_end: str | None = None,
) -> Report:
    """A failure holds back the pipelines that rest on it. The others are built and published."""
    project = read_project(target)
    report = build(
        project,
        full_refresh=full_refresh,
        select=select,
        take_over=take_over,
        publish=publish,
        reason=reason,
        exclude=exclude,
        vars=vars,
        event_time_start=event_time_start,
        event_time_end=event_time_end,
    )
    announce(project, report)
    require_success(report)
    return report


if __name__ == "__main__":
    transform()
