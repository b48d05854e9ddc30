"""What a run of enrichments did."""

from dataclasses import dataclass, field

from rowcall.core.errors import Message, unredacted
from rowcall.core.wording import counted
from rowcall.ledger.answers import failures_sql
from rowcall.ledger.calls import Spent
from rowcall.ledger.enrichments import Assessment, Tally

NO_MODEL = "no language model is set up"


@dataclass(frozen=True)
class EnrichmentResult:
    name: str
    spent: Spent = field(default_factory=Spent)
    cache_hits: int = 0
    """Inputs that had an answer before this run."""
    assessment: Assessment = field(default_factory=Assessment)
    """As this run left it."""
    newly_failed: int = 0
    reasons: tuple[str, ...] = ()
    """Why they failed. For the user's own terminal: these can quote a row."""
    changed: bool = False
    """Whether a build has anything new to act on."""
    waits_for: str | None = None
    problem: str | None = None
    """What stopped it. Safe to log."""

    @property
    def calls(self) -> int:
        return self.spent.calls

    @property
    def tokens(self) -> int:
        return self.spent.tokens

    @property
    def tally(self) -> Tally:
        return self.assessment.tally


@dataclass(frozen=True)
class EnrichReport:
    outcomes: tuple[EnrichmentResult, ...] = ()

    @property
    def changed(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes if outcome.changed]

    @property
    def failures(self) -> list[str]:
        held = (o for o in self.outcomes if o.assessment.standing == "held")
        return [
            *(
                Message(f"{o.name}: {o.problem}", f"{o.name}: {unredacted(o.problem)}")
                for o in self.outcomes
                if o.problem
            ),
            *(f"{o.name}: {failed_rows(o.name, o.newly_failed)}" for o in self.outcomes if o.newly_failed),
            *(f"{o.name}: {o.assessment.reason}." for o in held),
        ]


def failed_rows(name: str, count: int) -> str:
    return f'{counted(count, "row")} failed. See why: rowcall query "{failures_sql(name)}"'
