"""`rowcall enrich`."""

from typing import Annotated

import typer

from rowcall.cli.options import Target


def enrich(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be asked, and ask nothing.")] = False,
    target: Target = None,
) -> None:
    """Ask the language model about the rows that have no answer yet."""
    raise NotImplementedError
