"""`rowcall check`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from rowcall.cli.console import say, showing_progress
from rowcall.cli.options import Target, project_for
from rowcall.core.checks import CheckResult, run_check

_TRIAL = "Run a small pipeline in a scratch database instead, and print a report that is safe to share."


def check(target: Target = None, trial: Annotated[bool, typer.Option("--trial", help=_TRIAL)] = False) -> None:
    """Test settings, connections and permissions, and say how to fix each failure."""
    has_failed = False
    with showing_progress():
        for checked in _trial(target) if trial else _results(target):
            has_failed |= bool(checked.problems)
            mark, style = ("FAIL", "red") if checked.problems else ("ok  ", "")
            say(f"{mark}  {checked.subject}{f': {checked.note}' if checked.note else ''}", style)
            for problem in checked.problems:
                say(f"      {problem}", style)
    if has_failed:
        raise typer.Exit(1)


def _trial(target: str | None) -> Iterator[CheckResult]:
    from rowcall.operations.trial.run import run_trial

    return run_trial(project_for(target, needs_sources=False))


def _results(target: str | None) -> Iterator[CheckResult]:
    from rowcall.operations.check import run_checks
    from rowcall.scaffold.upgrade import require_current
    from rowcall.serving.server import check_api

    project = project_for(target)
    require_current(project.root)
    yield from run_checks(project)
    yield run_check("Prefect", check_api)
