"""What a trace gives, to the terminal and as JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Status = Literal[
    "present", "lost", "not found", "not followed", "not built", "held back", "missing",
    "deleted", "overruled", "quarantined", "refused", "passed over", "unloaded", "erased",
]  # fmt: skip
MOST_LINES = 1000
"""A table's rows get a step each up to so many. The others are counted by file."""


@dataclass(frozen=True)
class Step:
    """docs/trace.md explains each field."""

    table: str
    rows: int | None
    file: str | None = None
    line: int | None = None
    lost_at: str | None = None
    status: Status = "present"
    note: str | None = None
    lost_rows: int | None = None
    published_rows: int | None = None
    committed_at: datetime | None = None
    synced_at: datetime | None = None


@dataclass(frozen=True)
class Trace:
    steps: list[Step]
    notes: list[str]
