"""Compares a source's raw tables with the source, or with another loader's copy of it."""

from dataclasses import replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError, StopsTheRun
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.pauses import paused
from rowcall.operations.other_copy import compare_with_schema
from rowcall.sources.kinds import open_source
from rowcall.sources.verification import VerifyReport


def verify(project: Project, name: str, *, repair: bool = False, against: str | None = None) -> VerifyReport:
    """A paused source is compared like any other, but not repaired."""
    source = open_source(project, name)
    if not source.settings.is_on:
        return VerifyReport(name, notes=(f"{name} is switched off: its url is empty.",))
    with open_warehouse(project).read() as db:
        pause = paused(db, "source").get(name)
    try:
        report = compare_with_schema(source, against) if against else source.verify(repair=repair and not pause)
    except (SettingsError, StopsTheRun):
        raise
    except RowcallError as error:
        report = VerifyReport.of_error(name, error)
    if pause:
        return replace(report, notes=(*report.notes, f"{pause} Until then nothing of it is loaded or repaired."))
    return report
