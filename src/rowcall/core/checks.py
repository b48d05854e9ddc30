"""One line of `rowcall check`."""

from collections.abc import Callable
from dataclasses import dataclass

from rowcall.core import progress
from rowcall.core.errors import RowcallError

ProblemsAndNote = tuple[list[str], str]


@dataclass(frozen=True)
class CheckResult:
    subject: str
    problems: list[str]
    """Each says how to fix it."""
    note: str = ""


def run_check(subject: str, check: Callable[[], ProblemsAndNote]) -> CheckResult:
    progress.say(f"Checking {subject}")
    try:
        return CheckResult(subject, *check())
    except RowcallError as error:
        return CheckResult(subject, [error.detail])
