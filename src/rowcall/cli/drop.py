"""`rowcall drop`."""

from typing import Annotated

import typer

from rowcall.cli.console import say
from rowcall.cli.lakehouse import follow_in_lakehouse
from rowcall.cli.options import Target, Yes


def drop(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A pipeline, a source, or one table.")],
    keep_tables: Annotated[bool, typer.Option("--keep-tables", help="Leave them to you, and forget them.")] = False,
    yes: Yes = False,
    target: Target = None,
) -> None:
    """Drop a table, source or pipeline that is no longer in the project."""
    from rowcall.config.read import read_project
    from rowcall.operations.drop import drop_leftovers, find_leftovers

    project = read_project(target)
    if not (yes or keep_tables):
        tables = find_leftovers(project, name).dropped
        say("This drops, for good, with all that Rowcall keeps of them:")
        for table in tables:
            say(f"  {table}")
        typer.confirm("Go on?", abort=True)
    say(drop_leftovers(project, name, keep_tables=keep_tables))
    follow_in_lakehouse(project)
