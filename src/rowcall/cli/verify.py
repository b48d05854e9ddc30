"""`rowcall verify`."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import complain, say, show_json, show_table, showing_progress
from rowcall.cli.lakehouse import pass_change_on
from rowcall.cli.options import Json, Target, project_for
from rowcall.core.errors import TransientError, unredacted

if TYPE_CHECKING:
    from rowcall.sources.verification import TableVerification, VerifyReport


def verify(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]", help="By default, all.")] = None,
    mend: Annotated[bool, typer.Option("--mend", help="Repair the rows that differ.")] = False,
    against: Annotated[
        str | None, typer.Option("--against", metavar="SCHEMA", help="Compare with another tool's copy instead.")
    ] = None,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """Compare raw tables with their sources. It exits 1 if they differ."""
    from rowcall.operations.verify import verify as verify_source
    from rowcall.sources.kinds import load_flows
    from rowcall.sources.verification import VerifyReport

    if against is not None and not (source and against):
        raise typer.BadParameter("Name both: rowcall verify SOURCE --against SCHEMA")
    if against and mend:
        raise typer.BadParameter("--mend repairs from the source itself. Leave out --against.")
    project, reports = project_for(target), []
    with nullcontext() if as_json else showing_progress():
        for name in [source] if source else load_flows(project):
            try:
                reports.append(verify_source(project, name, repair=mend, against=against))
            except TransientError as error:
                reports.append(VerifyReport.of_error(name, error))
    if as_json:
        show_json([_as_json(found) for report in reports for found in report.tables])
    else:
        _show(reports, may_mend=not (mend or against))
    for report in reports:
        for line in [*(report.notes if as_json else ()), *report.all_problems]:
            complain(unredacted(line))
    if mend:
        pass_change_on(project, is_quiet=as_json)
    if any(report.failures for report in reports):
        raise typer.Exit(1)


def _as_json(found: "TableVerification") -> dict[str, object]:
    return {
        "table": str(found.table),
        **asdict(found.differences),
        "rows": found.rows,
        "rows_read": found.rows_read,
        "repaired": found.is_repaired,
        "not_compared": found.not_compared,
        "problem": found.problem and str(found.problem),
    }


def _show(reports: "list[VerifyReport]", *, may_mend: bool) -> None:
    tables = [found for report in reports for found in report.tables]
    if rows := [[str(f.table), f.rows, *f.differences.counts.values()] for f in tables]:
        show_table(["table", "rows compared", "missing", "extra", "different"], rows)
    for report in reports:
        for found in report.tables:
            for what in found.not_compared:
                say(f"Not compared in {found.table}: {what}.", "yellow")
            if found.differences:
                say(report.describe(found), "green" if found.is_repaired else "red")
        for note in report.notes:
            say(note, "yellow")
    if any(found.is_repaired for found in tables):
        say("The models downstream are due: `rowcall build` builds them.")
    elif may_mend and any(found.differences for found in tables):
        say("Add --mend to repair those rows.")
    elif not any(report.failures for report in reports):
        is_whole = not any(found.not_compared for found in tables)
        say(
            "Nothing to compare."
            if not tables
            else "No row differs."
            if is_whole
            else "No row that was compared differs."
        )
