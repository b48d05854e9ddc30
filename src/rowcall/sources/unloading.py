"""What a source gives to `rowcall unload`, which writes all of it in one transaction with what models must forget."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import datetime

from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Loading


@dataclass(frozen=True)
class Arrival:
    """When a raw table got the rows that are unloaded."""

    table: Relation
    times: tuple[datetime, ...]
    """Of the commits, the earliest first."""
    came_once: bool
    """No other commit has brought any of them, or changed them."""


class TableUnload(ABC):
    arrivals: list[Arrival]
    """In the table and in its history. Empty if the files brought no rows."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of the files' versions."""

    @property
    @abstractmethod
    def effects(self) -> list[str]: ...

    @property
    @abstractmethod
    def losses(self) -> list[str]:
        """What cannot be restored."""

    @abstractmethod
    def look(self) -> None:
        """Asks the store what it still has. Call it before `effects` and `losses`."""

    @abstractmethod
    def fetch(self, stack: ExitStack) -> None:
        """Downloads what it needs, to last as long as the stack. Call it outside the warehouse's lock."""

    @abstractmethod
    def is_current(self, db: Loading) -> bool:
        """False if a load has changed the table's files since this was planned."""

    @abstractmethod
    def prepare(self, db: Loading) -> AbstractContextManager[Callable[[], None]]:
        """Gives a way to write it, for a transaction. Runs DDL."""


@dataclass
class Unload:
    tables: list[TableUnload] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
