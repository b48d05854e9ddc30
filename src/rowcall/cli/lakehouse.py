"""`rowcall lakehouse`, and how the commands that run no flow reach the lakehouse."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import complain, say, showing_progress
from rowcall.cli.options import Target, project_for
from rowcall.core.errors import RowcallError, SettingsError, unredacted

if TYPE_CHECKING:
    from rowcall.config.project import Project


def lakehouse(
    sql: Annotated[
        str | None,
        typer.Option("--sql", metavar="CATALOG", help="Only print SQL that registers them in Unity Catalog."),
    ] = None,
    forget: Annotated[
        str | None, typer.Option("--forget", metavar="URL", help="Only forget a lakehouse that the target once had.")
    ] = None,
    target: Target = None,
) -> None:
    """Update the Delta tables to match the warehouse, and check their files."""

    project = project_for(target, needs_sources=False)
    if forget is not None:
        from rowcall.operations.erase.lakehouse import forget_lakehouse

        say(forget_lakehouse(project, forget))
    elif not project.lakehouse:
        raise SettingsError(f"The target {project.target} has no lakehouse. Give it `lakehouse: {{url: ...}}`.")
    elif sql is not None:
        from rowcall.lakehouse.databricks import register_statements

        say("\n".join(register_statements(project, sql)))
    else:
        from rowcall.cli.work import working

        with working(target) as work:
            work.checks_lakehouse = True


def pass_change_on(project: "Project", *, is_quiet: bool = False) -> None:
    """Passes a command's change on to a served report and to the lakehouse. Exits 1 if that cannot be written."""
    project.note_change()
    if not project.lakehouse:
        return
    from rowcall.cli.summaries import show_lakehouse
    from rowcall.lakehouse.update import update_lakehouse

    try:
        with nullcontext() if is_quiet else showing_progress():
            report = update_lakehouse(project)
    except RowcallError as error:
        complain(f"The lakehouse was not updated: {error.detail} `rowcall lakehouse` tries again.")
        raise typer.Exit(1) from None
    if is_quiet:
        for failure in report.failures:
            complain(unredacted(failure))
    else:
        show_lakehouse(report)
    if report.failures:
        raise typer.Exit(1)
