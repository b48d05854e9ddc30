"""`rowcall unload`."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import complain, say
from rowcall.cli.options import Target, Yes, project_for

if TYPE_CHECKING:
    from rowcall.operations.unload import UnloadReport


def unload(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="A path as in the column `_file`, a folder of parts, or PATH@ID."),
    ],
    yes: Yes = False,
    target: Target = None,
) -> None:
    """Remove these files' rows, restore the rows that they replaced, and rebuild the models."""
    from rowcall.cli.work import working
    from rowcall.core.wording import counted
    from rowcall.operations.unload import unload as unload_files
    from rowcall.scaffold.upgrade import require_current

    project = project_for(target)
    require_current(project.root)
    handlers = list(logging.root.handlers)
    report = unload_files(
        project, source, files, _show, None if yes else lambda: typer.confirm("Continue?", abort=True)
    )
    logging.root.handlers[:] = handlers  # Importing dbt adds one, through which Prefect's logs would be printed.
    if report.files:
        say(f"Unloaded {counted(len(report.files), 'file')}. The same bytes will not load again; corrected ones will.")
    with working(target, [source]) as work:
        work.load([source])
        work.build()
        for failure in report.failures:
            complain(failure)
            work.exit_code = max(work.exit_code, 1)


def _show(report: "UnloadReport") -> None:
    for line in (*report.notes, *report.effects):
        say(line)
    if costs := (*report.losses, *report.failures):
        say("What will be lost:", "yellow")
        for line in costs:
            say(f"  {line}", "yellow")
