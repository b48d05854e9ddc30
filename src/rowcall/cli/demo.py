"""`rowcall demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the project goes.")] = Path("rowcall-demo"),
    data: Annotated[
        Path | None, typer.Option(metavar="FOLDER", exists=True, file_okay=False, help="The real data sets.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Then serve it, and keep data arriving, to watch.")] = False,
) -> None:
    """Run the example pipelines end to end, adopt a dbt project and roll it back, and leave both to explore."""
    from rowcall.cli.tour import run_demo

    run_demo(folder, data, live=live)
