"""How a flow run ends when part of its work was refused, failed or held back."""

from rowcall.core.errors import Incomplete, Message, Report, unredacted

_SHOWN = 20


def require_success(*reports: Report) -> None:
    """Fails the flow run if any of the reports has a failure."""
    if failures := [failure for report in reports for failure in report.failures]:
        more = [f"and {len(failures) - _SHOWN:,} more"] if len(failures) > _SHOWN else []
        lines = [*failures[:_SHOWN], *more]
        message = Message("\n".join(lines), "\n".join(map(unredacted, lines)))
        raise Incomplete(message, reports[0] if len(reports) == 1 else None)
