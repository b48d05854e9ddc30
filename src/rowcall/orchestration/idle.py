"""Gives the report of a flow that has nothing to do, without Prefect, which takes seconds to import and to start."""

from collections.abc import Mapping
from contextlib import suppress

from rowcall.config.project import Project
from rowcall.core.errors import Report, RowcallError
from rowcall.operations import load
from rowcall.orchestration.flows import is_edited
from rowcall.sources.kinds import load_flows


def idle_report(project: Project, flow: str, parameters: Mapping[str, object]) -> Report | None:
    """None if the flow must run: it has work, it was asked for something special, or it holds the user's own code."""
    given = {name: value for name, value in parameters.items() if value is not None and value is not False}
    source = str(given.pop("source", ""))
    check = flow == "lakehouse" and bool(given.pop("check", False))
    if given or is_edited(project, flow):
        return None
    with suppress(RowcallError):  # The flow meets the same error, tries again if that can help, and reports it.
        if flow == load_flows(project).get(source):
            return load.report_if_up_to_date(project, source)
        if flow == "transform":
            from rowcall.transform import build

            return build.report_if_up_to_date(project)
        if flow == "enrich":
            from rowcall.enrich import run

            return run.report_if_up_to_date(project)
        if flow == "lakehouse":
            from rowcall.lakehouse import update

            return update.report_if_up_to_date(project, check=check)
    return None
