"""Gives the report of a flow that has nothing to do, without Prefect, which takes seconds to import and to start."""

from collections.abc import Mapping

from rowcall.config.project import Project
from rowcall.core.errors import Report
from rowcall.enrich.report import EnrichReport
from rowcall.orchestration.flows import is_edited
from rowcall.sources.kinds import load_flows


def idle_report(project: Project, flow: str, parameters: Mapping[str, object]) -> Report | None:
    """None if the flow must run: it has work, it was asked for something special, or it holds the user's own code."""
    given = {name: value for name, value in parameters.items() if value is not None and value is not False}
    source = str(given.pop("source", ""))
    check = flow == "lakehouse" and bool(given.pop("check", False))
    if given or is_edited(project, flow):
        return None
    try:
        if flow == load_flows(project).get(source):
            from rowcall.operations.load import load

            return load(project, source, only_if_idle=True)
        if flow == "transform":
            from rowcall.transform.build import report_if_up_to_date

            return report_if_up_to_date(project)
        if flow == "enrich":
            from rowcall.enrich.run import run_enrichment

            return EnrichReport(tuple(run_enrichment(project, name, only_if_idle=True) for name in project.enrichments))
        if flow == "lakehouse":
            from rowcall.lakehouse.update import update_lakehouse

            return update_lakehouse(project, check=check, only_if_idle=True)
    except Exception:  # WorkIsDue, or a fault. The flow meets that too, tries again, and reports it safely.
        return None
    return None
