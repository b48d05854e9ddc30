"""`rowcall drop-slot`."""

from typing import Annotated

import typer

from rowcall.cli.options import Target


def drop_slot(source: Annotated[str, typer.Argument(metavar="SOURCE")], target: Target = None) -> None:
    """Remove a Postgres source's replication slot and publication. Its raw tables stay."""
    raise NotImplementedError
