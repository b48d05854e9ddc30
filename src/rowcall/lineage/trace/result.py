"""What a trace finds at each table or model."""

from dataclasses import dataclass, field

from rowcall.core.relation import Relation
from rowcall.lineage.reading import SURPRISES, UNKNOWN_FORM, Unreadable
from rowcall.lineage.trace.row_sets import Rows
from rowcall.warehouse.interface import WarehouseError

OBSTACLES = (Unreadable, WarehouseError, *SURPRISES)
"""What ends a trace at one model, and lets it go on elsewhere."""


@dataclass(frozen=True)
class Loss:
    clause: str
    """The SQL of the filter or the join."""
    count: int
    """Of the traced rows that came to it and did not pass."""


@dataclass
class Visit:
    table: Relation
    count: int | None
    """Of its rows that belong to the trace. None if that cannot be told."""
    rows: Rows | None = None
    losses: list[Loss] = field(default_factory=list)
    path_losses: list[Loss] = field(default_factory=list)
    """Those on one of several paths into a model, where another path may keep the same rows."""
    notes: list[str] = field(default_factory=list)
    not_followed: str | None = None
    """Why the trace, or a part of it, ends here."""
    absent: int = 0
    """The traced rows that the model's SQL gives, and that its table lacks."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def reason_of(obstacle: Exception) -> str:
    """Says why a model cannot be followed, and quotes no row's value."""
    if isinstance(obstacle, WarehouseError):
        return f"a part of its SQL cannot be run by itself. {str(obstacle).splitlines()[0]}"
    return str(obstacle) if isinstance(obstacle, Unreadable) else UNKNOWN_FORM.replace("the audit", "a trace")
