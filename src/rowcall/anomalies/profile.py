"""What the ledger keeps of a table's past, and what a look at the table gives."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from msgspec import Struct

from rowcall.anomalies.sample import Sample
from rowcall.anomalies.series import Grade, Series

PUBLICATIONS_NEEDED = 10
"""The history from which a gross change is an error."""
Figure = Literal["nulls", "zeros", "sizes", "repeats", "delivery", "loss", "growth"]
VOLUME = "volume_anomaly"
CHECK_OF: dict[Figure, str] = {
    "nulls": "null_anomaly",
    "zeros": "value_anomaly",
    "sizes": "value_anomaly",
    "repeats": VOLUME,
    "delivery": VOLUME,
    "loss": VOLUME,
    "growth": VOLUME,
}


@dataclass(frozen=True)
class Reading:
    """A look at a table. It has either the rows that have arrived, or all rows, or only their number."""

    rows: int
    deleted: int = 0
    """The rows that are marked as deleted, and so not among `rows`."""
    arrived: list[tuple[str, Sample]] | None = None
    """Each delivery with its name. One without a name may be several."""
    has_files: bool = False
    """Whether those names are of files, and not the times of loads."""
    whole: Sample | None = None
    newest: str | None = None
    """The time of the last row that has arrived."""


@dataclass(frozen=True)
class Anomaly:
    figure: Figure
    grade: Grade
    text: str
    rows: int
    column: str = ""
    side: int = 1
    delivery: str = ""

    @property
    def check(self) -> str:
        return CHECK_OF[self.figure]


class Suspect(Struct, array_like=True):
    """The rows for which a table is held back. They are looked for again, so that later rows do not hide them."""

    figure: Figure
    column: str
    side: int
    rows: int


class Fall(Struct, array_like=True):
    """A loss of most rows, which the table has not yet made up for."""

    before: int
    after: int
    may_be_by_design: bool
    """Whether it was accepted, or the next change has not repaired it."""


class Profile(Struct, omit_defaults=True):
    table: str
    mark: str = ""
    """Tells the state of the table that was last taken in."""
    code: str = ""
    taken_at: datetime | None = None
    publications: int = 0
    """Those that have rested on the table, up to the number from which a change can be an error."""
    explained_by: str = ""
    inherited: Grade = Grade.NORMAL
    """These two are of a change above the table that has not yet reached it."""
    suspects: list[Suspect] = []

    rows: int | None = None
    deleted: int = 0
    changes: int = 0
    """How often its rows have been seen to change, the first load included."""
    largest_gains: list[int] = []
    has_shrunk: bool = False
    fall: Fall | None = None
    emptied_from: int = 0
    """The rows that it had when it last lost most of them."""
    jumped_from: int | None = None
    """The rows that it had before its last change, if that was a jump which the next one may take back."""

    newest: str | None = None
    whole: Sample | None = None
    """These two are as in its last `Reading`."""
    usual: Sample | None = None
    """Where there is no `whole`: the rows that have arrived, with the later ones counting more."""
    unjudged: Sample | None = None
    """The last rows, if they are too few to tell anything."""
    words: set[str] = set()
    """The columns of text that hold no numbers."""
    series: dict[str, Series] = {}

    def past(self, figure: Figure, column: str = "") -> Series:
        return self.series.setdefault(f"{figure}:{column}", Series())
