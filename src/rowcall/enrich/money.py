"""What calls cost. Amounts are in millionths, so that a price for a million tokens is that of one."""

import json
import math
from collections.abc import Iterable

from rowcall.config.llm import Price
from rowcall.enrich.providers.interface import Reply
from rowcall.enrich.task import Task
from rowcall.ledger.calls import Spent

_FRAMING_TOKENS = 200
"""Allows for what a server wraps around the messages."""
_PADDED = 4
"""A retry may be a trial of the server's context window, with up to so many times the input."""


class Meter:
    """Bounds a call's cost before it is made: a token has at least one byte, and an answer at most `max_tokens`."""

    def __init__(self, task: Task, price: Price | None) -> None:
        self._task, self._price = task, price or Price(input=0, output=0)
        schema = json.dumps(task.schema) if task.schema else ""
        self._own_bytes = len(f"{task.instruction or ''}{schema}".encode()) + _FRAMING_TOKENS * (task.kind != "embed")

    def most(self, size: int, *, is_retry: bool = False) -> float:
        """For an input of so many bytes. Cortex's translation takes no `max_tokens`."""
        task = self._task
        answer = 0 if task.kind == "embed" else max(task.max_tokens, 2 * size if task.target else 0)
        return self._cost((size + self._own_bytes) * (_PADDED if is_retry else 1), answer)

    def spent(self, calls: Iterable[tuple[int, Reply]]) -> Spent:
        """Takes each input's size with its reply. A call whose tokens are not known counts for the most it can cost."""
        count = tokens = inputs = outputs = 0
        cost = 0.0
        for size, reply in calls:
            count += reply.was_sent
            if usage := reply.usage:
                tokens += (total := max(usage.total, usage.prompt + usage.completion))
                inputs, outputs = inputs + usage.prompt, outputs + total - usage.prompt
                cost += self._cost(usage.prompt, total - usage.prompt) if usage.prompt else total * self._dearer
            elif reply.text:
                cost += self._cost(size + self._own_bytes, len(reply.text.encode()) * (self._task.kind != "embed"))
            else:
                cost += self.most(size)
        return Spent(count, tokens, inputs, outputs, math.ceil(cost))

    @property
    def _dearer(self) -> float:
        return max(self._price.input, self._price.output)

    def _cost(self, input_tokens: int, output_tokens: int) -> float:
        return input_tokens * self._price.input + output_tokens * self._price.output


def in_words(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.6f}".rstrip("0").ljust(4, "0")
