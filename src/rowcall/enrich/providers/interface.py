"""What a provider must do. It makes at most one call for each input: only its caller may retry, within the caps."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, Literal

from rowcall.enrich.task import Task
from rowcall.warehouse.interface import Loading

Fault = Literal["reply", "rejected", "transient", "busy", "unusable"]
"""
reply      the model replied, but not with an answer
rejected   the call was turned down for its input
transient  it may work in a moment, though the input may be the cause
busy       it may work in a moment, and the input is not the cause
unusable   no call can work until somebody fixes the settings or the server
"""
CUT_OFF = "the answer was cut off; raise the enrichment's `max_tokens`"
TRIAL_INPUT, TRIAL_TOKENS = "Hello", 16
"""For a call whose answer nobody needs. Some models take no lower limit."""
ERRORS_IN_A_ROW = 20


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one call."""

    prompt: int = 0
    completion: int = 0
    total: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    usage: Usage | None = Usage()
    """None if it is not known what the call has used."""
    fault: Fault | None = None
    reason: str = ""
    """For the ledger: it can quote a row. That of `busy` and `unusable` never does, and is safe to log."""
    was_sent: bool = True
    """False only where it is certain that nothing was paid for."""
    wait: float | None = None
    """The seconds that the server asks for."""

    @property
    def has_replied(self) -> bool:
        return self.fault in (None, "reply")


UNDER_WAY = Reply(usage=None, fault="busy", reason="the run was stopped during its call")


class Batch:
    """Inputs and their replies, by their keys in the cache. At any moment it tells which calls were made.

    It halts once no call can work, or after many errors in a row. The inputs that it did not reach have no reply.
    """

    def __init__(self, inputs: Mapping[str, str]) -> None:
        self.inputs, self.replies = inputs, dict[str, Reply]()
        self._left, self._lock = iter(inputs.items()), threading.Lock()
        self._errors_in_a_row, self._is_closed = 0, False

    def work(self, call: Callable[[str], Reply]) -> None:
        """Makes calls until none is left. Several threads may do so at once."""
        while True:
            with self._lock:
                if not (item := next(self._left, None)):
                    return
                self.replies[item[0]] = UNDER_WAY
            reply = call(item[1])
            with self._lock:
                if not self._is_closed:
                    self.replies[item[0]] = reply
                self._errors_in_a_row = 0 if reply.has_replied else self._errors_in_a_row + 1
                if reply.fault == "unusable" or self._errors_in_a_row >= ERRORS_IN_A_ROW:
                    self._left = iter(())

    def halt(self) -> None:
        """No call starts after this, and the replies stay as they are."""
        with self._lock:
            self._left, self._is_closed = iter(()), True


class Provider(ABC):
    batch_size: int
    """That of the first batch."""
    reads_in_warehouse: ClassVar[bool] = False

    def holding(self, task: Task, db: Loading, query: str) -> AbstractContextManager[tuple[Loading, str]]:
        """Takes the query of the inputs to ask about, and gives where and how to read them.

        A model in the warehouse keeps the texts there for the length of the block, and gives NULL in their place.
        """
        return nullcontext((db, query))

    def prepare(self, task: Task) -> None:  # noqa: B027
        """Slow set-up, which is left out when there is nothing to ask. Safe to repeat."""

    def close(self) -> None:  # noqa: B027
        """Ends its connections."""

    @abstractmethod
    def ask(self, task: Task, batch: Batch) -> None:
        """Enters the replies in the batch."""

    @abstractmethod
    def check(self, tasks: list[Task]) -> list[str]:
        """What would keep it from answering, and how to fix that. It pays only where nothing else can tell."""
