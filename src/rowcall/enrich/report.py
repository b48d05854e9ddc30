"""What a run of enrichments did."""

from dataclasses import dataclass, field

from rowcall.core.errors import Message, unredacted
from rowcall.core.wording import counted
from rowcall.ledger.answers import Tally, failures_sql


@dataclass(frozen=True)
class EnrichmentResult:
    name: str
    calls: int = 0
    tokens: int = 0
    cache_hits: int = 0
    """Inputs that had an answer before this run."""
    tally: Tally = field(default_factory=Tally)
    """As this run left it."""
    newly_failed: int = 0
    reasons: tuple[str, ...] = ()
    """Why they failed. For the user's own terminal: these can quote a row."""
    changed: bool = False
    """Whether the enriched table did."""
    waits_for: str | None = None
    problem: str | None = None
    """What stopped it. Safe to log."""
    reads: frozenset[str] = frozenset()
    """The enrichments whose answers its input rests on."""


@dataclass(frozen=True)
class EnrichReport:
    outcomes: tuple[EnrichmentResult, ...] = ()

    @property
    def changed(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes if outcome.changed]

    @property
    def failures(self) -> list[str]:
        return [
            *(
                Message(f"{o.name}: {o.problem}", f"{o.name}: {unredacted(o.problem)}")
                for o in self.outcomes
                if o.problem
            ),
            *(f"{o.name}: {failed_rows(o.name, o.newly_failed)}" for o in self.outcomes if o.newly_failed),
        ]


def failed_rows(name: str, count: int) -> str:
    return f'{counted(count, "row")} failed. See why: rowcall query "{failures_sql(name)}"'
