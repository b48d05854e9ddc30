"""`rowcall enrich`."""

from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import say
from rowcall.cli.options import Target, project_for, reading
from rowcall.core.wording import counted

if TYPE_CHECKING:
    from rowcall.enrich.status import DryRun

_EXAMPLE_WIDTH = 300


def enrich(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be asked, and ask nothing.")] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Also ask for rows that were given up.")] = False,
    target: Target = None,
) -> None:
    """Ask the language model about the rows that have no answer yet."""
    from rowcall.cli.summaries import show_no_model
    from rowcall.cli.work import working
    from rowcall.enrich import status
    from rowcall.enrich.providers import has_model
    from rowcall.enrich.run import chosen

    project = project_for(target)
    names = chosen(project, names)
    if not names:
        say("rowcall.yml has no enrichments.")
    elif dry_run:
        with reading(project) as db:
            plans = [status.dry_run(db, project, name, retry_failed=retry_failed) for name in names]
        for plan in plans:
            _show(plan)
        if any(plan.status.problem and not (plan.to_ask or plan.status.failed) for plan in plans):
            raise typer.Exit(1)
    elif not has_model(project):
        show_no_model(project)
    else:
        with working(target) as work:
            if work.enrich(names, retry_failed=retry_failed).changed:
                say("`rowcall build` builds the models that read the new answers.")


def _show(plan: "DryRun") -> None:
    found = plan.status
    capped = f", of which max_calls allows {found.calls_left:,} now" if plan.to_ask > found.calls_left else ""
    say(f"{found.name}: {counted(plan.to_ask, 'call')} to make{capped}; {found.answered:,} in the cache.", "bold")
    shown = None
    for instruction, text in plan.examples:
        if instruction != shown:
            say(f"  {(shown := instruction)}")
        say(f"    {shorten(text, _EXAMPLE_WIDTH, placeholder=' ...')}")
    if found.waits_for:
        say(f"  It waits: {found.waits_for}.", "yellow")
    if found.problem:
        say(f"  {found.problem}", "red")
