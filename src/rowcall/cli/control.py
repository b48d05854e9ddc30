"""The commands that overrule the gate: `rollback`, `pause`, `resume` and `publish`."""

from typing import Annotated

import typer

from rowcall.cli.console import say, show_table, showing_progress
from rowcall.cli.lakehouse import pass_change_on
from rowcall.cli.options import Target, Yes, project_for

_Name = Annotated[
    str, typer.Argument(metavar="NAME", help="A source, a pipeline or a model. If two share a name: source:NAME.")
]
_Pipeline = Annotated[str, typer.Argument(metavar="PIPELINE")]


def rollback(
    pipeline: Annotated[str, typer.Argument(metavar="NAME", help="A pipeline, or a model of `main`.")],
    to: Annotated[int | None, typer.Option(metavar="ID", help="By default, the publication before this one.")] = None,
    yes: Yes = False,
    target: Target = None,
) -> None:
    """Give readers an earlier publication at once, and pause the pipeline or the model."""
    from rowcall.operations.rollback import preview_rollback, roll_back

    project = project_for(target, needs_sources=False)
    plan = preview_rollback(project, pipeline, to)
    say(
        f"This rolls {pipeline} back to publication {plan.to.id}, of {plan.to.published_at:%Y-%m-%d %H:%M:%S} UTC.",
        "bold",
    )
    if plan.rows:
        show_table(["table", "rows now", "rows then"], [[str(address), *rows] for address, rows in plan.rows.items()])
    if plan.left:
        say(f"That publication has no version of {', '.join(plan.left)}, which will not change.", "yellow")
    if not yes:
        typer.confirm("Continue?", abort=True)
    with showing_progress():
        roll_back(project, pipeline, plan.to.id)
    say(f"Rolled back. {pipeline} is paused until `rowcall resume {pipeline}`: fix the cause first.", "green")
    for url in plan.unreached_lakehouses:
        say(f"The lakehouse at {url} stays as it is, since the target's `lakehouse` does not name it.", "yellow")
    pass_change_on(project)


def pause(
    name: _Name,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. `rowcall status` shows it.")] = "",
    target: Target = None,
) -> None:
    """Stop loading a source, or publishing a pipeline or a model."""
    _set_pause(target, name, is_paused=True, reason=reason)


def resume(name: _Name, target: Target = None) -> None:
    """Resume a source, pipeline or model that `pause` or `rollback` paused."""
    _set_pause(target, name, is_paused=False)


def _set_pause(target: str | None, name: str, *, is_paused: bool, reason: str = "") -> None:
    from rowcall.operations.pause import set_pause

    project = project_for(target, needs_sources=False)
    with showing_progress():
        outcomes = set_pause(project, name, is_paused=is_paused, reason=reason)
    project.note_change()
    for outcome in outcomes:
        say(outcome)


def publish(
    pipeline: _Pipeline,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded.")],
    target: Target = None,
) -> None:
    """Publish a pipeline once, despite the tests and audit checks that have already failed."""
    from rowcall.cli.work import working

    if not reason.strip():
        raise typer.BadParameter("Say why, with --reason.")
    with working(target) as work:
        work.build(publish=pipeline, reason=reason)
