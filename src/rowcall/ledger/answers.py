"""The ledger's record of model calls: the cache of answers, what was spent, and each enrichment's last run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from rowcall.core.relation import Relation
from rowcall.ledger.records import add_records, is_among, read_records
from rowcall.ledger.state import tick, utc_now
from rowcall.warehouse.interface import Session

CAP_WINDOW = timedelta(hours=24)
CLAIM = timedelta(hours=1)
"""For this long, a batch that was never committed counts as under way."""
_AT_ONCE = 1000


@dataclass(frozen=True)
class Entry:
    input_key: str
    input: str | None
    failures: int = 0
    answer: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Tally:
    """Distinct inputs, once for each task."""

    answered: int = 0
    waiting: int = 0
    failed: int = 0
    """Includes `given_up`."""
    given_up: int = 0

    @property
    def to_ask(self) -> int:
        return self.waiting + self.failed - self.given_up


@dataclass(frozen=True)
class LastRun:
    name: str
    ran_at: datetime | None = None
    cache_hits: int = 0
    answered: int = 0
    given_up: int = 0
    problem: str | None = None
    settled: str | None = None
    """A digest of its input and its settings, if it left nothing to ask."""

    @property
    def tally(self) -> Tally:
        return Tally(answered=self.answered, failed=self.given_up, given_up=self.given_up)


def recent_calls(db: Session, enrichment: str) -> int:
    """Those that count against the cap now."""
    query = "select sum(calls) from rowcall.calls where enrichment = ? and ended_at > ?"
    return int(db.value(query, [enrichment, utc_now() - CAP_WINDOW]) or 0)


def total_spent(db: Session, enrichment: str) -> tuple[int, int]:
    """Calls and tokens."""
    [(calls, tokens)] = db.rows("select sum(calls), sum(tokens) from rowcall.calls where enrichment = ?", [enrichment])
    return int(calls or 0), int(tokens or 0)


def taken_keys(db: Session, task: str, keys: Sequence[str], asker: str) -> set[str]:
    """Those that have an answer by now, or that another machine is asking."""
    query = f"select input_key from rowcall.answers where {_of(keys)} and (answer is not null or {_ELSEWHERE})"
    return {key for (key,) in db.rows(query, [task, *keys, asker, utc_now() - CLAIM])}


def reserve(db: Session, enrichment: str, task: str, entries: Sequence[Entry], asker: str) -> datetime:
    """Counts the calls as made, and the inputs as this machine's. Returns the time that names the batch."""
    with db.transaction():
        now = tick(db)
        batch = {"enrichment": enrichment, "reserved_at": now, "ended_at": now + CLAIM, "calls": len(entries)}
        db.insert(Relation("rowcall", "calls"), [batch])
        _write(db, enrichment, task, entries, asker, now)
    return now


def commit_batch(
    db: Session, enrichment: str, task: str, batch: datetime, entries: Sequence[Entry], *, calls: int, tokens: int
) -> None:
    with db.transaction():
        now = tick(db)
        db.execute(
            "update rowcall.calls set ended_at = ?, calls = ?, tokens = ? where enrichment = ? and reserved_at = ?",
            [now, calls, tokens, enrichment, batch],
        )
        # After a batch that outlasted its claim, another machine's answer may be there, and may be in use.
        keys = [entry.input_key for entry in entries]
        query = f"select input_key from rowcall.answers where {_of(keys)} and answer is not null"
        answered = {key for (key,) in db.rows(query, [task, *keys])}
        _write(db, enrichment, task, [entry for entry in entries if entry.input_key not in answered], None, now)


def rewrite_answers(db: Session, enrichment: str, task: str, entries: Sequence[Entry]) -> None:
    """Changes cached answers, where nothing was asked."""
    for start in range(0, len(entries), _AT_ONCE):
        with db.transaction():
            _write(db, enrichment, task, entries[start : start + _AT_ONCE], None, utc_now())


def inputs_sql(task: str, keys: Sequence[str]) -> str:
    """A FROM clause with `input_key` and `input`, for a model in the warehouse. Both kinds of key are hexadecimal."""
    if not keys:
        return "from rowcall.answers where false"
    return f"from rowcall.answers where task = '{task}' and input_key in ({', '.join(map(repr, keys))})"


def failures_sql(enrichment: str) -> str:
    """For a user to run."""
    return f"select input, reason from rowcall.answers where enrichment = '{enrichment}' and reason is not null"


def forget_failures(db: Session, task: str) -> None:
    db.execute("update rowcall.answers set failures = 0 where task = ? and answer is null", [task])


def read_last_run(db: Session, enrichment: str) -> LastRun:
    return next(iter(read_records(db, "enrichments", LastRun, "where name = ?", [enrichment])), LastRun(enrichment))


def write_last_run(db: Session, run: LastRun) -> None:
    with db.transaction():
        db.execute("delete from rowcall.enrichments where name = ?", [run.name])
        add_records(db, "enrichments", [run])


_ELSEWHERE = "(asked_by <> ? and asked_at > ?)"


def _of(keys: Sequence[str]) -> str:
    return f"task = ? and {is_among('input_key', keys)}"


def _write(db: Session, enrichment: str, task: str, entries: Sequence[Entry], asker: str | None, at: datetime) -> None:
    if keys := [entry.input_key for entry in entries]:
        db.execute(f"delete from rowcall.answers where {_of(keys)}", [task, *keys])
        add_records(db, "answers", entries, task=task, enrichment=enrichment, asked_by=asker, asked_at=at)
