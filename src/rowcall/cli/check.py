"""`rowcall check`."""

import typer

from rowcall.cli.console import say, showing_progress
from rowcall.cli.options import Target


def check(target: Target = None) -> None:
    """Test settings, connections and permissions, and say how to mend each failure."""
    from rowcall.check import run_checks
    from rowcall.config.read import read_project

    has_failed = False
    with showing_progress():
        for checked in run_checks(read_project(target)):
            has_failed |= bool(checked.problems)
            mark, style = ("FAIL", "red") if checked.problems else ("ok  ", "")
            say(f"{mark}  {checked.subject}{f': {checked.note}' if checked.note else ''}", style)
            for problem in checked.problems:
                say(f"      {problem}", style)
    if has_failed:
        raise typer.Exit(1)
