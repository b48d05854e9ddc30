"""What a run did to the lakehouse. It holds no row value."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TableWrite:
    table: str
    rows: int
    rows_written: int
    files_written: int


@dataclass
class LakehouseReport:
    url: str = ""
    """Empty if the target has no lakehouse."""
    written: list[TableWrite] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Why some tables keep their last rows for now, or are left out."""
    failures: list[str] = field(default_factory=list)
