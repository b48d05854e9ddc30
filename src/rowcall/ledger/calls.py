"""The ledger's record of model calls: what was spent, and which inputs are being asked about."""

from collections.abc import Collection
from dataclasses import asdict, astuple, dataclass, fields
from datetime import datetime, timedelta

from rowcall.core.relation import Relation
from rowcall.ledger.records import is_among
from rowcall.ledger.state import utc_now
from rowcall.warehouse.interface import Sql

CAP_WINDOW = timedelta(hours=24)
CLAIM = timedelta(hours=1)
"""For this long, a batch that was never committed counts as under way."""


@dataclass(frozen=True)
class Spent:
    calls: int = 0
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_millionths: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def cost(self) -> float:
        return self.cost_millionths / 1e6


@dataclass(frozen=True)
class Claim:
    """Names one batch."""

    enrichment: str
    task: str
    asked_by: str
    reserved_at: datetime


def recently_spent(db: Sql, enrichment: str) -> Spent:
    """What counts against the caps now."""
    return _sum(db, "enrichment = ? and ended_at > ?", [enrichment, utc_now() - CAP_WINDOW])


def total_spent(db: Sql, enrichment: str) -> Spent:
    return _sum(db, "enrichment = ?", [enrichment])


def last_spent(db: Sql, enrichment: str, tasks: Collection[str]) -> Spent:
    """Of the last batch that has made calls for one of these tasks."""
    condition = f"enrichment = ? and {is_among('task', tasks)} and input_keys is null and calls > 0"
    return _sum(db, f"ended_at = (select max(ended_at) from rowcall.calls where {condition})", [enrichment, *tasks])


def claimed_by_others(db: Sql, task: str, asked_by: str, since: datetime) -> set[str] | None:
    """The keys of the inputs that other runs are asking about. None if no other has worked on the task since then."""
    query = "select distinct case when ended_at > ? then input_keys end from rowcall.calls"
    rows = db.landing.rows(
        f"{query} where task = ? and asked_by <> ? and ended_at > ?", [utc_now(), task, asked_by, since]
    )
    return {key for (keys,) in rows for key in (keys or "").split()} if rows else None


def reserve(db: Sql, claim: Claim, keys: Collection[str], cost_millionths: int) -> None:
    """Counts the calls as made, and the inputs as this run's."""
    most = {"calls": len(keys), "cost_millionths": cost_millionths, "ended_at": claim.reserved_at + CLAIM}
    db.landing.insert(Relation("rowcall", "calls"), [asdict(claim) | most | {"input_keys": " ".join(keys)}])


def settle(db: Sql, claim: Claim, spent: Spent, at: datetime) -> None:
    """Enters what the batch has really spent, and frees its inputs."""
    amounts = ", ".join(f"{field.name} = ?" for field in fields(Spent))
    db.landing.execute(
        f"update rowcall.calls set {amounts}, ended_at = ?, input_keys = null where asked_by = ? and reserved_at = ?",
        [*astuple(spent), at, claim.asked_by, claim.reserved_at],
    )


def _sum(db: Sql, condition: str, parameters: list[object]) -> Spent:
    sums = ", ".join(f"sum({field.name})" for field in fields(Spent))
    return Spent(
        *(int(n or 0) for n in db.landing.rows(f"select {sums} from rowcall.calls where {condition}", parameters)[0])
    )
