"""`rowcall erase`."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import say, show_table, showing_progress
from rowcall.cli.options import Target, Yes, project_for
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.wording import counted

if TYPE_CHECKING:
    from rowcall.config.project import Project
    from rowcall.operations.erase.request import Request
    from rowcall.operations.erase.run import Preview


def erase(
    table: Annotated[str, typer.Argument(metavar="SOURCE.TABLE", help="A raw table.")],
    where: Annotated[
        list[str] | None, typer.Option("--where", metavar="COLUMN=VALUE", help="The rows with that value.")
    ] = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Close unfinished erasures, once you know that no data is left.")
    ] = False,
    yes: Yes = False,
    target: Target = None,
) -> None:
    """Permanently delete a person's rows from a raw table and from everything built from it."""
    from rowcall.cli.summaries import show_build
    from rowcall.operations.erase import run as engine

    if len(where or ()) > 1:
        raise SettingsError("Give `--where` once. For another value, run the command again.")
    if accept == bool(where):
        raise SettingsError("Give either `--where COLUMN=VALUE`, or `--accept` to end an erasure that left something.")
    project = project_for(target)
    if not where:
        _accept(project, table, yes)
        return
    request = engine.prepare(project, table, where[0])
    if not yes:
        with showing_progress():
            plan = engine.preview(project, request)
        _show_preview(request, plan)
        _confirm("Nothing was erased")
    with showing_progress():
        record = engine.erase(project, request)
    if record.build:
        show_build(replace(record.build, notes=()))
        say()
    say(f"Erased from {request.table}, by {request.column}", "bold")
    for line in record.done:
        say(f"  {line}")
    if record.left:
        say("\nWhat could not be cleared", "bold red")
        for line in record.left:
            say(f"  {line}", "red")
        say(f"Fix that and run this again. If none of that data is the person's: `rowcall erase {table} --accept`.")
        raise typer.Exit(1)


def _show_preview(request: "Request", plan: "Preview") -> None:
    if plan.rows:
        say("This deletes these rows, or blanks what was joined to them, and cannot be undone:")
        show_table(["in", "rows"], plan.rows.items())
    else:
        say(f"No row of {request.table}, or made from it, has that {request.column}.")
    if plan.joined:
        say(
            f"Other rows go too, no matter whose they are: {', '.join(plan.joined)} can keep a row only while "
            "an inner join finds a match, and the erased rows were that match.",
            "yellow",
        )
    say("It also clears the quarantine, and keeps such rows out of every later load.")
    if plan.rebuilt:
        say(f"It may drop old publications of {', '.join(plan.rebuilt)}, where no key identifies the person's rows.")
    if plan.unsure:
        say(f"It may have to leave the person's rows, or sums of them, in {', '.join(plan.unsure)}, and will say so.")
    if plan.dropped:
        say(f"It drops {', '.join(plan.dropped)}.")


def _accept(project: "Project", table: str, yes: bool) -> None:
    from rowcall.operations.erase import run as engine

    if not (messages := engine.unfinished(project, table)):
        say(f"No erasure from {table} is unfinished.")
        return
    for message in messages.values():
        say(message)
    if not yes:
        say("This deletes nothing. It records that you have checked, and that none of the person's data is left.")
        _confirm("Nothing was accepted")
    engine.accept(project, table, messages)
    say(f"Ended {counted(len(messages), 'erasure')}.")


def _confirm(outcome: str) -> None:
    if not sys.stdin.isatty():
        raise RowcallError(f"{outcome}, since there is no terminal to ask on. Add `--yes` to confirm.")
    typer.confirm("Continue?", abort=True)
