"""Options that several commands take."""

from typing import Annotated

import typer

Target = Annotated[
    str | None, typer.Option("--target", "-t", help="A target of rowcall.yml. Default: ROWCALL_TARGET, or the first.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
