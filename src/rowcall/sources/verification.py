"""What a comparison of raw tables with their source has found. It holds names and counts, and no row value."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from rowcall.core.errors import Message, RowcallError, StopsTheRun
from rowcall.core.relation import Relation
from rowcall.raw.compare import Differences


@dataclass
class TableVerification:
    table: Relation
    rows: int = 0
    """The rows of the source that were compared."""
    rows_read: int = 0
    """Those of them that had to be fetched."""
    differences: Differences = field(default_factory=Differences)
    is_repaired: bool = False
    not_compared: list[str] = field(default_factory=list)
    """What was left out, and why. It is no sign of a fault."""
    problem: str | None = None
    """Why it could not be compared, or not repaired, if somebody must act."""

    @contextmanager
    def alone(self) -> Iterator[None]:
        """What goes wrong in the block is this table's problem, and holds up no other."""
        try:
            yield
        except StopsTheRun:
            raise
        except RowcallError as error:
            self.problem = Message.of(error, f"{self.table} was not verified. ")


@dataclass(frozen=True)
class VerifyReport:
    source: str
    tables: tuple[TableVerification, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    compared_with: str = "its source"

    @classmethod
    def of_error(cls, source: str, error: RowcallError) -> Self:
        return cls(source, problems=(Message.of(error, f"{source} was not verified. "),))

    @property
    def changed(self) -> list[Relation]:
        return [found.table for found in self.tables if found.is_repaired]

    def describe(self, found: TableVerification) -> str:
        verb = "differed" if found.is_repaired else "differs"
        ending = " It is repaired." if found.is_repaired else ""
        return f"{found.table} {verb} from {self.compared_with}: {found.differences}.{ending}"

    @property
    def all_problems(self) -> list[str]:
        return [*self.problems, *(found.problem for found in self.tables if found.problem)]

    @property
    def failures(self) -> list[str]:
        differing = [found for found in self.tables if found.differences and not found.is_repaired]
        return [*map(self.describe, differing), *self.all_problems]
