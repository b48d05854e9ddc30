"""The ledger's record of each enrichment: the version that its table holds, and whether models may read it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from rowcall.ledger.records import add_records, read_records
from rowcall.warehouse.interface import Sql

Standing = Literal["ready", "waiting", "held"]
"""Models are built on the answers; they wait for some, which is no failure; or they are held back."""


@dataclass(frozen=True)
class Shape:
    """How an enriched table is made from its input's rows."""

    key: tuple[str, ...]
    parts: tuple[str, ...]
    """Text and columns in turn, which together make an input."""

    @property
    def columns(self) -> list[str]:
        """Those that the model is asked about."""
        return list(dict.fromkeys(self.parts[1::2]))

    @property
    def identity(self) -> list[str]:
        """The columns that tell the table's rows apart."""
        return list(self.key) or self.columns

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class Tally:
    """Distinct inputs, once for each task."""

    answered: int = 0
    waiting: int = 0
    failed: int = 0
    """Includes `given_up`, and none whose answer is overridden."""
    given_up: int = 0

    @property
    def to_ask(self) -> int:
        return self.waiting + self.failed - self.given_up


@dataclass(frozen=True)
class Score:
    field: str
    correct: int
    labelled: int
    """The labelled rows that were asked about. One that failed is not correct."""

    @property
    def accuracy(self) -> float:
        return self.correct / max(self.labelled, 1)

    def __str__(self) -> str:
        return f"{self.field} {self.accuracy:.1%} ({self.correct:,} of {self.labelled:,})"


@dataclass(frozen=True)
class Assessment:
    """How far the version in the settings has got."""

    standing: Standing = "waiting"
    reason: str = ""
    """Why it is not ready. Safe to log."""
    tally: Tally = Tally()
    scores: tuple[Score, ...] = ()

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class EnrichmentState:
    """`schema/enrichments.sql` explains each field."""

    name: str
    ran_at: datetime | None = None
    cache_hits: int | None = None
    problem: str | None = None
    settled: str | None = None
    assessment: str | None = None
    version: str | None = None
    provider: str | None = None
    model: str | None = None
    shape: str | None = None
    waiting_since: datetime | None = None
    runs_since: int | None = None

    @property
    def last_assessment(self) -> Assessment:
        return msgspec.json.decode(self.assessment, type=Assessment) if self.assessment else Assessment()

    @property
    def table_shape(self) -> Shape | None:
        return msgspec.json.decode(self.shape, type=Shape) if self.shape else None


def read_enrichments(db: Sql) -> dict[str, EnrichmentState]:
    return {state.name: state for state in read_records(db, "enrichments", EnrichmentState)}


def read_enrichment(db: Sql, name: str) -> EnrichmentState:
    return read_enrichments(db).get(name) or EnrichmentState(name)


def write_enrichment(db: Sql, state: EnrichmentState) -> None:
    with db.joined_transaction():
        db.cached("enrichments").execute("delete from rowcall.enrichments where name = ?", [state.name])
        add_records(db, "enrichments", [state])
