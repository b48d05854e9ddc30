"""The cache of a language model's answers. Tasks go by their ids, and inputs by their keys."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from rowcall.ledger.records import add_records, in_lists
from rowcall.warehouse.interface import Session

MAX_FAILURES = 3
"""An input that has failed in this many runs is asked no more."""


@dataclass(frozen=True, slots=True)
class Entry:
    input_key: str
    input: str | None
    failures: int = 0
    answer: str | None = None
    reason: str | None = None


def answered_among(db: Session, task: str, keys: Collection[str]) -> set[str]:
    query = "select input_key from rowcall.answers where task = ? and answer is not null"
    parts = (db.rows(f"{query} and {among}", [task, *some]) for among, some in in_lists("input_key", keys))
    return {key for rows in parts for (key,) in rows}


def delete_answers(db: Session, task: str, keys: Collection[str]) -> None:
    for among, some in in_lists("input_key", keys):
        db.execute(f"delete from rowcall.answers where task = ? and {among}", [task, *some])


def add_answers(
    db: Session, task: str, entries: Sequence[Entry], *, enrichment: str, version: str, model: str | None, at: datetime
) -> None:
    add_records(db, "answers", entries, task=task, enrichment=enrichment, version=version, model=model, asked_at=at)


def failures_sql(enrichment: str) -> str:
    """For a user to run."""
    return f"select input, reason from rowcall.answers where enrichment = '{enrichment}' and reason is not null"


def forget_failures(db: Session, task: str) -> None:
    db.execute("update rowcall.answers set failures = 0 where task = ? and answer is null", [task])


def any_answer(db: Session, task: str) -> str | None:
    query = "select answer from rowcall.answers where task = ? and answer is not null limit 1"
    answer: str | None = db.value(query, [task])
    return answer
