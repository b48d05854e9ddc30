"""`rowcall trace`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import say, show_json
from rowcall.cli.options import Json, Target, project_for, reading
from rowcall.core.errors import SettingsError
from rowcall.core.wording import counted

if TYPE_CHECKING:
    from rowcall.operations.trace.steps import Step

_MOST_SHOWN = 10
"""Of a table's files or commits, and of a file's runs of lines."""
_STYLES = {"present": "", "not found": "dim", "not followed": "yellow", "not built": "yellow", "held back": "yellow"}


def trace(
    table: Annotated[str, typer.Argument(metavar="MODEL|SOURCE.TABLE", help="A model, or a table of a source.")],
    where: Annotated[
        list[str] | None,
        typer.Option("--where", metavar="COLUMN=VALUE", help="The rows with that value. Repeat for more columns."),
    ] = None,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """Trace a model's rows back to their files or commits, or a source's rows to the step that drops them."""
    from rowcall.lakehouse.landing import land_now
    from rowcall.operations.trace.run import trace_rows

    parts = [each.partition("=") for each in where or ()]
    if not parts or not all(column.strip() and has_value for column, has_value, _ in parts):
        raise SettingsError("Name the rows as `--where COLUMN=VALUE`, such as `--where order_id=17`.")
    project = project_for(target)
    land_now(project)
    with reading(project) as db:
        found = trace_rows(db, project, table, [(column, value) for column, _, value in parts])
    if as_json:
        show_json(found)
        return
    width = max(len(step.table) for step in found.steps)
    for name, steps in groupby(found.steps, lambda step: step.table):
        for place, (text, style) in enumerate(_lines(list(steps))):
            say(f"{'' if place else name:<{width}}  {text}", style)
    for note in found.notes:
        say(note, "dim")


def _lines(steps: "Sequence[Step]") -> Iterator[tuple[str, str]]:
    """Gives what is said of one table. Rows of one file share a line."""
    alike: dict[Step, list[Step]] = {}
    for step in steps:
        alike.setdefault(replace(step, rows=0, line=None, lost_at=None, lost_rows=None), []).append(step)
    groups, said = list(alike.values()), set()
    for group in groups[:_MOST_SHOWN]:
        first, style = group[0], _STYLES.get(group[0].status, "red")
        losses = [step for step in group if step.lost_at]
        rows = first.rows if losses or first.rows is None else sum(step.rows or 0 for step in group)
        amount = counted(rows, "row") if rows else "" if rows is None or first.file else "no rows"
        status = "" if first.status in ("present", "not found", "lost") else first.status
        yield ", ".join(filter(None, [amount, status])) + _origin(group), style
        for loss in losses:
            yield f"  {counted(loss.lost_rows or 0, 'row')} lost at: {loss.lost_at}", "red"
        if first.note and first.note not in said:
            said.add(first.note)
            yield f"  {first.note}", style
    if more := groups[_MOST_SHOWN:]:
        yield (
            f"and {counted(sum(step.rows or 1 for group in more for step in group), 'more row')}; `--json` has them",
            "",
        )


def _origin(steps: "Sequence[Step]") -> str:
    first, lines = steps[0], sorted({step.line for step in steps if step.line is not None})
    if first.committed_at or first.synced_at:
        times = {"committed": first.committed_at, "synced": first.synced_at}
        return ": " + ", ".join(f"{what} {at:%Y-%m-%d %H:%M:%S} UTC" for what, at in times.items() if at)
    if not first.file:
        return ""
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda each: each[1] - each[0])]
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:_MOST_SHOWN]]
    is_cut = bool(runs[_MOST_SHOWN:]) or any(step.line is None for step in steps)
    return f": {first.file}" + (
        f", line{'s' * (len(lines) > 1)} {', '.join(spans + ['...'] * is_cut)}" if lines else ""
    )
