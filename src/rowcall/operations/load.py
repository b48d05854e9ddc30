"""Loads one source, unless it is paused."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeVar

from rowcall.config.project import Project
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.erasures import excluded_columns
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.pauses import paused
from rowcall.operations.erase.excluded import clear_excluded_columns
from rowcall.sources.kinds import AnySource, open_source

R = TypeVar("R", bound=LoadReport | None)


def load(
    project: Project, name: str, paths: Collection[str] | None = None, resync: Collection[str] | None = None
) -> LoadReport:
    source = open_source(project, name)
    return _unless_paused(source, lambda: source.load(paths, resync), is_resync=resync is not None)


def report_if_up_to_date(project: Project, name: str) -> LoadReport | None:
    """Gives the report of a load that has nothing to do, or None if one must run."""
    source = open_source(project, name)
    return _unless_paused(source, source.report_if_up_to_date, is_resync=False)


def _unless_paused(source: AnySource, run: Callable[[], R], *, is_resync: bool) -> R | LoadReport:
    """Runs a load, and then takes the columns that it has masked out of all that was made from them."""
    warehouse = open_warehouse(source.project)
    with warehouse.sharing_reads():
        with warehouse.read() as db:
            if pause := paused(db, "source").get(source.name):
                problems = ("Nothing was read again.",) if is_resync else ()
                return LoadReport(source.name, notes=(str(pause),), problems=problems)
            has_columns_to_clear = source.masks_columns or bool(excluded_columns(db))
        report = run()
    if not (isinstance(report, LoadReport) and has_columns_to_clear):
        return report
    done, left = clear_excluded_columns(source.project)
    return replace(report, notes=(*report.notes, *done), problems=(*report.problems, *left))
