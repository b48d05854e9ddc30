"""`rowcall drop` and `rowcall drop-slot`."""

from typing import Annotated

import typer

from rowcall.cli.console import say, showing_progress
from rowcall.cli.lakehouse import pass_change_on
from rowcall.cli.options import Target, Yes, project_for


def drop(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A pipeline, a source, or one table.")],
    keep_tables: Annotated[bool, typer.Option("--keep-tables", help="Only stop managing the tables.")] = False,
    yes: Yes = False,
    target: Target = None,
) -> None:
    """Drop a table, source or pipeline that is no longer in the project."""
    from rowcall.operations.drop import drop_leftovers, find_leftovers

    project = project_for(target)
    if not (yes or keep_tables):
        tables = find_leftovers(project, name).dropped
        say("This permanently drops these, with their working copies and saved versions:")
        for table in tables:
            say(f"  {table}")
        typer.confirm("Continue?", abort=True)
    say(drop_leftovers(project, name, keep_tables=keep_tables))
    pass_change_on(project)


def drop_slot(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    forget: Annotated[bool, typer.Option("--forget", help="Do not contact the server, as when it is gone.")] = False,
    target: Target = None,
) -> None:
    """Remove a Postgres source's replication slot and publication. Its raw tables stay."""
    from rowcall.sources.postgres.removal import remove_slot

    with showing_progress():
        say(remove_slot(project_for(target), source, only_forget=forget))
