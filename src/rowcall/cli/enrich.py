"""`rowcall enrich`."""

from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import say, show_table, showing_progress
from rowcall.cli.options import Target, project_for, reading
from rowcall.core.wording import counted

if TYPE_CHECKING:
    from rowcall.config.project import Project
    from rowcall.enrich.sample import Sample
    from rowcall.enrich.status import DryRun

_EXAMPLE_WIDTH = 300
_CELL_WIDTH = 60
_ROWS_SHOWN = 50


def enrich(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be asked, and ask nothing.")] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Also retry the rows that were given up.")
    ] = False,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10_000, help="Try the settings on N inputs, and change no table."),
    ] = None,
    target: Target = None,
) -> None:
    """Ask the language model about the rows that have no answer yet."""
    from rowcall.cli.summaries import show_no_model
    from rowcall.cli.work import working
    from rowcall.enrich import status
    from rowcall.enrich.run import chosen

    if sample and (dry_run or retry_failed):
        raise typer.BadParameter("Give --sample without --dry-run and --retry-failed.")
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
    elif not any(map(project.llm_of, names)):
        show_no_model(project)
        if sample:
            raise typer.Exit(1)
    elif sample:
        _sample(project, [name for name in names if project.llm_of(name)], sample)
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
        say(f"  Waiting: {found.waits_for}.", "yellow")
    if found.problem:
        say(f"  {found.problem}", "red")


def _sample(project: "Project", names: list[str], size: int) -> None:
    from rowcall.enrich.sample import sample

    has_failed = False
    for name in names:
        with showing_progress():
            found = sample(project, name, size)
        _show_answers(name, found)
        _show_figures(found)
        has_failed |= bool(found.stopped or found.tally.failed)
    if has_failed:
        raise typer.Exit(1)


def _show_answers(name: str, found: "Sample") -> None:
    """Those that differ from what is published come first."""

    def cell(text: str | None) -> str:
        return (
            "NULL"
            if text is None
            else text
            if len(text := " ".join(text.split())) <= _CELL_WIDTH
            else f"{text[: _CELL_WIDTH - 3]}..."
        )

    say(f"{name}: version {found.version}, by {found.model}, on {counted(len(found.rows), 'input')}", "bold")
    cells = [
        [
            cell(row.input) * (not place),
            field,
            cell(row.published[field]) if field in row.published else "",
            cell(value),
        ]
        for row in sorted(found.rows, key=lambda row: not row.has_changed)[:_ROWS_SHOWN]
        for place, (field, value) in enumerate(row.new.items())
    ]
    if cells:
        show_table(["input", "field", "published", "new"], cells)
    if len(found.rows) > _ROWS_SHOWN:
        say(f"and {len(found.rows) - _ROWS_SHOWN:,} more.")


def _show_figures(found: "Sample") -> None:
    from rowcall.enrich.money import in_words

    spent, rest = found.spent, found.rest
    if compared := [row for row in found.rows if row.published]:
        changed = sum(row.has_changed for row in compared)
        say(f"Changed: {changed:,} of {len(compared):,} published answers ({changed / len(compared):.0%}).")
    if found.scores:
        say(f"Accuracy against its labels: {', '.join(map(str, found.scores))}.")
    cost = "" if rest.cost is None else f", at a cost of {in_words(spent.cost)}"
    say(f"It took {counted(spent.calls, 'call')} and {counted(spent.tokens, 'token')}{cost}. The answers are cached.")
    if rest.calls:
        cost = "give the `llm` a `price` to see the cost" if rest.cost is None else f"a cost of {in_words(rest.cost)}"
        days = f"{counted(rest.days, 'day')} at the daily caps" if rest.days else "the daily caps allow no call"
        tokens = f"{rest.input_tokens:,} input and {rest.output_tokens:,} output tokens"
        say(f"The rest would take {counted(rest.calls, 'call')}: about {tokens}; {cost}; {days}.")
    if found.tally.failed:
        say(f"{counted(found.tally.failed, 'input')} failed.", "red")
    for line in (*found.reasons, *([found.stopped.detail] if found.stopped else [])):
        say(f"  {line}", "red")
