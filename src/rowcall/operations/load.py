"""Loads one source, unless it is paused."""

from collections.abc import Collection
from dataclasses import replace

from rowcall.config.project import Project
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.pauses import paused
from rowcall.operations.erase.excluded import clear_excluded_columns
from rowcall.sources.kinds import AnySource, open_source


def load(
    project: Project, name: str, paths: Collection[str] | None = None, resync: Collection[str] | None = None
) -> LoadReport:
    source = open_source(project, name)
    return _paused_report(source, resync) or _clear_excluded(source, source.load(paths, resync))


def report_if_up_to_date(project: Project, name: str) -> LoadReport | None:
    """Gives the report of a load that has nothing to do, or None if one must run."""
    source = open_source(project, name)
    return _paused_report(source) or ((report := source.report_if_up_to_date()) and _clear_excluded(source, report))


def _paused_report(source: AnySource, resync: Collection[str] | None = None) -> LoadReport | None:
    with open_warehouse(source.project).read() as db:
        pause = paused(db, "source").get(source.name)
    problems = () if resync is None else ("Nothing was read again.",)
    return LoadReport(source.name, notes=(str(pause),), problems=problems) if pause else None


def _clear_excluded(source: AnySource, report: LoadReport) -> LoadReport:
    """Takes the columns that a sync has dropped out of all that was made from them."""
    done, left = clear_excluded_columns(source.project)
    return replace(report, notes=(*report.notes, *done), problems=(*report.problems, *left))
