"""The demo's second part: Rowcall adopts a dbt project, holds a bad row back, and takes a wrong number back."""

import os
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from rowcall.cli.console import say
from rowcall.core.errors import RowcallError
from rowcall.demo import bakery

_DBT = [sys.executable, "-P", "-c", "from dbt.cli.main import cli; cli()"]


def show_adoption(folder: Path) -> None:
    bakery.write_project(folder)
    say(f"\nAdopting an existing dbt project, in {folder.name}/", "bold")
    say("$ dbt build", "cyan")
    places = ["--project-dir", str(folder), "--profiles-dir", str(folder)]
    if (done := subprocess.run([*_DBT, "build", *places], cwd=folder, capture_output=True, text=True)).returncode:
        raise RowcallError("dbt could not build the demo's project.", done.stdout + done.stderr)
    with chdir(folder):
        type_command("init", "rowcall", "--dbt", ".", "--profiles-dir", ".")
    root = folder / "rowcall"
    with chdir(root), patch.dict(os.environ, ROWCALL_PROJECT=str(root), ROWCALL_TARGET="prod"):
        type_command("run")
        say("\nAn order arrives twice. A test fails, and readers keep the last good rows", "bold")
        bakery.repeat_an_order(folder)
        type_command("run", exits=1)
        type_command("query", bakery.QUERY)
        say("\nThat is fixed, but an edit treats cents as euros. No test fails, so it is published", "bold")
        bakery.mistake_cents_for_euros(folder)
        type_command("run")
        type_command("query", bakery.QUERY)
        say("\nThe person on call rolls the wrong number back", "bold")
        type_command("history")
        type_command("rollback", "main", "--yes")
        type_command("query", bakery.QUERY)


def type_command(*arguments: str, exits: int = 0) -> None:
    """Runs a command in this process, which has imported Prefect and dbt already."""
    from rowcall.cli.app import app

    say(f"$ {(command := shlex.join(['rowcall', *arguments]))}", "cyan")
    if (app(list(arguments), prog_name="rowcall", standalone_mode=False) or 0) != exits:
        raise RowcallError(f"`{command}` did not end as the demo expects.")
