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
    say(f"\nA dbt project that was there before Rowcall, in {folder.name}/", "bold")
    say("$ dbt build", "cyan")
    places = ["--project-dir", str(folder), "--profiles-dir", str(folder)]
    if (done := subprocess.run([*_DBT, "build", *places], cwd=folder, capture_output=True, text=True)).returncode:
        raise RowcallError("dbt could not build the demo's project.", done.stdout + done.stderr)
    with chdir(folder):
        _type("init", "rowcall", "--dbt", ".", "--profiles-dir", ".")
    root = folder / "rowcall"
    with chdir(root), patch.dict(os.environ, ROWCALL_PROJECT=str(root), ROWCALL_TARGET="prod"):
        _type("run")
        say("\nAn order arrives twice. A test fails, and readers keep what they had", "bold")
        bakery.repeat_an_order(folder)
        _type("run", exits=1)
        _type("query", bakery.QUERY)
        say("\nThat is mended, but an edit takes cents for euros. No test notices, and it is published", "bold")
        bakery.mistake_cents_for_euros(folder)
        _type("run")
        _type("query", bakery.QUERY)
        say("\nThe person on call takes it back", "bold")
        _type("history")
        _type("rollback", "main", "--yes")
        _type("query", bakery.QUERY)


def _type(*arguments: str, exits: int = 0) -> None:
    """Runs a command in this process, which has imported Prefect and dbt already."""
    from rowcall.cli.app import app

    say(f"$ {(command := shlex.join(['rowcall', *arguments]))}", "cyan")
    if (app(list(arguments), prog_name="rowcall", standalone_mode=False) or 0) != exits:
        raise RowcallError(f"`{command}` did not end as the demo expects.")
