"""An enrichment's distinct inputs, beside what the cache of answers knows of them. Tasks go by their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from rowcall.ledger.answers import Entry, Tally
from rowcall.warehouse.interface import Session

MAX_FAILURES = 3
"""An input that has failed in this many runs is asked no more."""


@dataclass(frozen=True)
class Input:
    query: str
    """Gives each column as text, as `value_<n>`, with `input` and `input_key`."""
    parameters: tuple[str, ...]
    changed_at: datetime | None

    def tally(self, db: Session, tasks: Sequence[str]) -> Tally:
        conditions = (
            "answer is not null",
            "answer is null and coalesce(failures, 0) = 0",
            "answer is null and failures > 0",
            f"answer is null and failures >= {MAX_FAILURES}",
        )
        counts = ", ".join(f"count(case when {condition} then 1 end)" for condition in conditions)
        rows = [db.rows(f"select {counts} {self._beside_cache}", [*self.parameters, task])[0] for task in tasks]
        return Tally(*(int(sum(column)) for column in zip(*rows, strict=True)))

    def unanswered(self, db: Session, task: str, limit: int) -> list[Entry]:
        """Those never tried come first, so inputs that fail cannot use up the cap."""
        query = (
            f"select inputs.input_key, inputs.input, coalesce(failures, 0), reason {self._beside_cache}"
            f" where answer is null and coalesce(failures, 0) < {MAX_FAILURES}"
            f" order by 3, reason nulls first, 1 limit {limit}"
        )
        rows = db.rows(query, [*self.parameters, task])
        return [Entry(key, text, failures, reason=reason) for key, text, failures, reason in rows]

    def answers_holding(self, db: Session, task: str, texts: Sequence[str]) -> list[Entry]:
        """The cached answers that hold any of these texts, with their inputs."""
        holds = " or ".join(["contains(answer, ?)"] * len(texts))
        query = f"select inputs.input_key, inputs.input, failures, answer {self._beside_cache} where {holds}"
        return [Entry(*row) for row in db.rows(query, [*self.parameters, task, *texts])]

    def with_answers(self, value_count: int, tasks: Sequence[str]) -> tuple[str, list[str]]:
        """SQL and parameters for the values and each task's answer, of the inputs that have any."""
        values = [f"value_{index}" for index in range(value_count)]
        answers = [f"task_{index}.answer" for index in range(len(tasks))]
        joins = "".join(
            f" left join rowcall.answers as task_{i} on task_{i}.input_key = inputs.input_key and task_{i}.task = ?"
            for i in range(len(tasks))
        )
        columns = ", ".join([*values, *(f"{answer} as answer_{index}" for index, answer in enumerate(answers))])
        has_answer = " or ".join(f"{answer} is not null" for answer in answers)
        return f"select {columns} from ({self.query}) as inputs{joins} where {has_answer}", [*self.parameters, *tasks]

    @property
    def _beside_cache(self) -> str:
        return (
            f"from (select distinct input_key, input from ({self.query}) as all_inputs) as inputs"
            " left join rowcall.answers as answers on answers.input_key = inputs.input_key and answers.task = ?"
        )
