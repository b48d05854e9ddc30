"""What the ledger keeps of a source of files and of its tables, beside the entries of single files."""

import json
from dataclasses import asdict, dataclass, field

from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class Place:
    """Where a source's files lie."""

    url: str
    """Of a folder, its absolute path."""
    from_project: str
    """Of a folder, its path from the project's, which stays the same when both are moved."""


@dataclass(frozen=True)
class Backlog:
    """What the last load of a table left undone."""

    waiting: dict[str, list[str]] = field(default_factory=dict)
    """For each delivery that is not yet whole: why, and since when."""
    held_removal: str | None = None
    """Why the rows of files that have gone were not deleted."""
    has_markers: bool = False
    """Whether the table's writer has been seen to leave `_SUCCESS` or a manifest."""


def read_place(db: Sql, source: str) -> Place | None:
    stored = get_state(db, f"files:{source}")
    return Place(**json.loads(stored)) if stored else None


def write_place(db: Sql, source: str, place: Place) -> None:
    set_state(db, f"files:{source}", json.dumps(asdict(place)))


def read_backlog(db: Sql, source: str, table: str) -> Backlog:
    return Backlog(**json.loads(get_state(db, f"files:{source}.{table}") or "{}"))


def write_backlog(db: Sql, source: str, table: str, backlog: Backlog) -> None:
    set_state(db, f"files:{source}.{table}", json.dumps(asdict(backlog)))
