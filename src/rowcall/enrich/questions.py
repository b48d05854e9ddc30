"""Reads the inputs that have no answer, so that they can be asked about while the warehouse is free."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from rowcall.enrich.answers import Answers
from rowcall.enrich.asking import Asking, Question
from rowcall.enrich.providers.interface import Provider
from rowcall.enrich.task import Task
from rowcall.ledger.calls import recently_spent
from rowcall.ledger.state import tick
from rowcall.warehouse.spool import Spool

_SCHEMA = pa.schema({"input_key": pa.string(), "input": pa.string(), "size": pa.int64(), "failures": pa.int64()})
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Questions:
    """They wait on disk, or in the warehouse if the model runs there."""

    spools: dict[Task, Spool]
    read_at: datetime
    is_allowed: bool
    """Whether `max_calls` leaves room for any call."""

    @classmethod
    def read(cls, answers: Answers, provider: Provider, stack: ExitStack, only: str = "true") -> "Questions":
        """`only` is a condition on the input's rows. `stack` holds the questions."""
        db, version, spools = answers.db, answers.version, {}
        allowance = max(0, version.settings.max_calls - recently_spent(db, version.name).calls)
        for task in version.tasks:
            # One more than is allowed, so that the cap is met and not just approached.
            query, spools[task] = answers.unanswered(task, allowance + 1, only), stack.enter_context(Spool())
            reader, query = stack.enter_context(provider.holding(task, db, query))
            for batch in reader.batches(query, _SCHEMA, _ROWS_AT_ONCE):
                spools[task].append(pa.Table.from_batches([batch]))
        return cls(spools, tick(db), bool(allowance))

    def ask(self, asking: Asking) -> None:
        for task, spool in self.spools.items():
            if spool.row_count:
                if self.is_allowed:
                    asking.provider.prepare(task)
                asking.ask(task, _questions(spool), spool.row_count, self.read_at)


def _questions(spool: Spool) -> Iterator[Question]:
    for batch in spool.batches():
        for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
            yield from map(Question, *(column.to_pylist() for column in batch.slice(start, _ROWS_AT_ONCE).columns))
