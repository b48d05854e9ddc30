"""The cache of a language model's answers. Tasks go by their ids, and inputs by their keys."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from rowcall.ledger.records import add_records, in_lists
from rowcall.warehouse.interface import Sql

MAX_FAILURES = 3
"""An input that has failed in this many runs is asked no more."""


@dataclass(frozen=True, slots=True)
class Entry:
    input_key: str
    input: str | None
    failures: int = 0
    answer: str | None = None
    reason: str | None = None


def answered_among(db: Sql, task: str, keys: Collection[str]) -> set[str]:
    query = "select input_key from rowcall.answers where task = ? and answer is not null"
    parts = (db.landing.rows(f"{query} and {among}", [task, *some]) for among, some in in_lists("input_key", keys))
    return {key for rows in parts for (key,) in rows}


def delete_answers(db: Sql, task: str, keys: Collection[str]) -> None:
    for among, some in in_lists("input_key", keys):
        db.landing.execute(f"delete from rowcall.answers where task = ? and {among}", [task, *some])


def add_answers(
    db: Sql, task: str, entries: Sequence[Entry], *, enrichment: str, version: str, model: str | None, at: datetime
) -> None:
    add_records(db, "answers", entries, task=task, enrichment=enrichment, version=version, model=model, asked_at=at)


def failures_sql(enrichment: str) -> str:
    """For a user to run."""
    return f"select input, reason from rowcall.answers where enrichment = '{enrichment}' and reason is not null"


def forget_failures(db: Sql, task: str) -> None:
    db.landing.execute("update rowcall.answers set failures = 0 where task = ? and answer is null", [task])


def any_answer(db: Sql, task: str) -> str | None:
    query = "select answer from rowcall.answers where task = ? and answer is not null limit 1"
    answer: str | None = db.landing.value(query, [task])
    return answer


def joined_answers(task: str, alias: str) -> str:
    """Gives SQL that sets a task's entries beside `inputs`. A task's id is hexadecimal."""
    return f" left join rowcall.answers as {alias} on {alias}.input_key = inputs.input_key and {alias}.task = '{task}'"


def note_failed_inputs(db: Sql, tasks: Collection[str], inputs: str) -> None:
    """Gives failed entries their texts, from a query for `input_key` and `input`."""
    db.landing.execute(
        "update rowcall.answers as answers set input = inputs.input"
        f" from (select distinct input_key, input from ({inputs}) as all_rows) as inputs"
        f" where answers.input_key = inputs.input_key and task in ({', '.join(map(db.literal, tasks))})"
        " and answer is null and answers.input is null"
    )


def unversioned_answers(db: Sql, task: str, marks: Collection[str], inputs: str) -> list[tuple[str, str, str]]:
    """Gives the key, input and answer of the entries that have no version and hold one of these marks."""
    holds = " or ".join(f"contains(answer, {db.landing.literal(mark)})" for mark in marks)
    found = f"select input_key, answer from rowcall.answers where task = '{task}' and version is null and ({holds})"
    query = (
        f"select distinct input_key, input, answer from ({inputs}) as inputs join ({found}) as found using (input_key)"
    )
    return db.landing.rows(query) if db.landing.rows(f"{found} limit 1") else []


def rewrite_answer(db: Sql, task: str, key: str, answer: str | None) -> None:
    db.landing.execute("update rowcall.answers set answer = ? where task = ? and input_key = ?", [answer, task, key])
