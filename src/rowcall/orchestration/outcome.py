"""How a flow run ends when part of its work was refused, failed or held back."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from rowcall.errors import RowcallError

_SHOWN = 20


class Report(Protocol):
    @property
    def failures(self) -> Sequence[str]: ...


R = TypeVar("R", bound=Report)


class Incomplete(RowcallError):
    """The rest of the work is done and committed. The report says what was, and what was not."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


def require_success(report: R) -> R:
    """Fails the flow run, unless the report has no failure."""
    if failures := report.failures:
        more = [f"and {len(failures) - _SHOWN:,} more"] if len(failures) > _SHOWN else []
        raise Incomplete("\n".join([*failures[:_SHOWN], *more]), report)
    return report
