"""Lets the caller of a build run its audit and its publishing, as a flow does to show them as tasks."""

from collections.abc import Callable
from typing import Protocol, TypeVar

R = TypeVar("R")


class StepRunner(Protocol):
    def __call__(self, name: str, work: Callable[[], R], /) -> R:
        """Calls `work` once, in this thread, and returns its result."""


def run_step(_name: str, work: Callable[[], R], /) -> R:
    return work()
