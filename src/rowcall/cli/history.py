"""`rowcall history` and `rowcall diff`."""

from typing import Annotated

import typer

from rowcall.cli.console import say, show_json, show_table
from rowcall.cli.options import Json, Target, project_for, reading
from rowcall.core.wording import listed
from rowcall.operations.documents import diff_document


def history(
    pipeline: Annotated[str | None, typer.Argument(metavar="[PIPELINE]", help="By default, all.")] = None,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """List recent publications, newest first, with what each changed and what caused it."""
    from rowcall.operations.history import read_history

    with reading(project_for(target, needs_sources=False)) as db:
        found = read_history(db, pipeline)
    if as_json:
        show_json(found)
    elif not found:
        say("Nothing has been published yet.")
    else:
        show_table(
            ["id", "pipeline", "published (UTC)", "changed (rows)", "cause"],
            [
                [str(p.id), p.pipeline, f"{p.published_at:%Y-%m-%d %H:%M:%S}", listed(p.changes), "; ".join(p.causes)]
                for p in found
            ],
        )


def diff(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model, or a table as schema.table.")],
    before: Annotated[int | None, typer.Option("--from", metavar="ID", help="The earlier publication.")] = None,
    after: Annotated[int | None, typer.Option("--to", metavar="ID", help="By default, the last.")] = None,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """Show the rows that a model gained, lost and changed between two publications."""
    from rowcall.cli.diffs import show_examples, show_impact
    from rowcall.operations.history import diff_model

    with reading(project_for(target, needs_sources=False)) as db:
        found = diff_model(db, model, before, after)
    counts = found.diff
    if as_json:
        show_json(diff_document(found))
        return
    span = f"from publication {found.before} to {found.after}" if found.before else f"in publication {found.after}"
    say(
        f"{found.address}, {span}: {counts.added:,} added, {counts.removed:,} removed, {counts.changed:,} changed",
        "bold",
    )
    show_impact(counts, found.exposures)
    if counts.column_changes:
        say(f"  Columns: {', '.join(counts.column_changes)}")
    if not counts.key and counts.added and counts.removed:
        say("  The model has no key, so a row that changed counts as removed and added.")
    show_examples(counts)
    for publication in found.publications:
        if publication.causes:
            say(f"Publication {publication.id}: {'; '.join(publication.causes)}")
