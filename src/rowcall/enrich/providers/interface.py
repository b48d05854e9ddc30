"""What a provider must do. It makes at most one call for each input: only its caller may retry, within the cap."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rowcall.enrich.task import Task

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


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tokens: int = 0
    fault: Fault | None = None
    reason: str = ""
    """For the ledger: it can quote a row. That of `busy` and `unusable` never does, and is safe to log."""
    was_sent: bool = True
    """False only where it is certain that nothing was paid for."""
    wait: float | None = None
    """The seconds that the server asks for."""


class Provider(ABC):
    batch_size: int

    def prepare(self) -> None:  # noqa: B027
        """Slow set-up, which is left out when there is nothing to ask. Safe to repeat."""

    @abstractmethod
    def ask(self, task: Task, inputs: Mapping[str, str]) -> dict[str, Reply]:
        """Inputs and replies are by their key in the cache."""

    @abstractmethod
    def check(self) -> list[str]:
        """What would keep it from answering, and how to fix that. It pays only where nothing else can tell."""
