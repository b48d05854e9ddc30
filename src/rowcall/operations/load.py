"""Loads one source, unless it is paused."""

from collections.abc import Collection
from dataclasses import replace

from rowcall.config.project import Project
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.erasures import excluded_columns
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.pauses import paused
from rowcall.sources.kinds import open_source


def load(
    project: Project,
    name: str,
    paths: Collection[str] | None = None,
    resync: Collection[str] | None = None,
    *,
    only_if_idle: bool = False,
) -> LoadReport:
    """With `only_if_idle` it raises WorkIsDue where it would load a row."""
    source = open_source(project, name)
    with open_warehouse(project).read() as db:
        if pause := paused(db, "source").get(name):
            return LoadReport(
                name, notes=(str(pause),), problems=() if resync is None else ("Nothing was read again.",)
            )
        has_columns_to_clear = source.may_exclude_columns or bool(excluded_columns(db))
    report = source.load_if_idle() if only_if_idle else source.load(paths, resync)
    if not has_columns_to_clear:
        return report
    from rowcall.operations.erase.excluded import clear_excluded_columns

    done, left = clear_excluded_columns(project)
    return replace(report, notes=(*report.notes, *done), problems=(*report.problems, *left))
