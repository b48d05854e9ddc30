"""Options that several commands take, and the project and warehouse that those name."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.core.errors import SettingsError
from rowcall.core.names import snake_case

if TYPE_CHECKING:
    from rowcall.config.project import Project
    from rowcall.warehouse.interface import Session

Target = Annotated[
    str | None, typer.Option("--target", "-t", help="A target of rowcall.yml. Default: ROWCALL_TARGET, or the first.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
Sandbox = Annotated[str | None, typer.Option("--sandbox", metavar="NAME", help="Work in that sandbox.")]


def project_for(target: str | None, sandbox: str | None = None, *, needs_sources: bool = True) -> "Project":
    from rowcall.config.read import read_project

    if not sandbox:
        return read_project(target, needs_sources=needs_sources)
    from rowcall.ledger.connect import open_warehouse

    project = open_warehouse(read_project(target, needs_sources=False)).sandboxes.project(snake_case(sandbox))
    if not project.state_dir.is_dir():
        raise SettingsError(f"There is no sandbox {sandbox} here. `rowcall sandbox {sandbox}` makes it.")
    return project


def reading(project: "Project") -> AbstractContextManager["Session"]:
    from rowcall.ledger.connect import open_warehouse

    return open_warehouse(project).read()
