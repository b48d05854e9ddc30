"""Damage to a warehouse's own storage: the error, and what a repair could save."""

from dataclasses import dataclass, field
from pathlib import Path

from rowcall.core.errors import StopsTheRun
from rowcall.core.redact import DAMAGED
from rowcall.core.relation import Relation


class WarehouseDamaged(StopsTheRun):
    """It is no WarehouseError, so that no caller goes on as if only one statement had failed."""

    def __init__(self, found: str) -> None:
        super().__init__(DAMAGED, f"{DAMAGED} ({found})")
        self.found = found


@dataclass
class Salvage:
    """What became of a damaged file."""

    backup: Path
    restored_blocks: int = 0
    """From the copy of the metadata, and so exactly."""
    lost_commits: bool = False
    """The write-ahead log could not be replayed to its end."""
    lost: dict[Relation, int | None] = field(default_factory=dict)
    """The tables that could not be read, and are left out. With the number of their rows, if that could be."""
    unverified: set[Relation] = field(default_factory=set)
    """The tables that could be read only once a block's wrong checksum was overruled."""
