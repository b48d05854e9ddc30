"""Expected failures. A message says what to do next, holds no secret and no row value, and so may go anywhere.

What another program said goes in `detail`, the whole text, which only the user's own terminal shows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self


class RowcallError(Exception):
    """A failure that trying again will not fix. A command prints its `detail` and exits 1."""

    exit_code = 1

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(str(message))
        self.detail = detail or unredacted(message)

    def __reduce__(self) -> tuple[Any, ...]:
        """Prefect pickles a failed run's exception into its result storage, so a pickle holds the message alone."""
        return type(self).__new__, (type(self), *self.args), {"detail": str(self)}


class SettingsError(RowcallError):
    """Wrong usage or settings. A command prints it and exits 2."""

    exit_code = 2


class StopsTheRun(RowcallError):
    """A failure that is not one table's or one model's, so that going on with the others would make no sense."""


class TransientError(StopsTheRun):
    """A failure that another try may fix, such as a dropped connection. Flows retry it with back-off."""


@contextmanager
def contained(handler: Callable[[RowcallError], object]) -> Iterator[None]:
    """Hands the block's error to `handler`, so that the caller can go on with its other work, unless it StopsTheRun."""
    try:
        yield
    except StopsTheRun:
        raise
    except RowcallError as error:
        handler(error)


class Report(Protocol):
    @property
    def failures(self) -> Sequence[str]: ...


class Incomplete(RowcallError):
    """The rest of the work is done and committed. The report says what was, and what was not."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class Message(str):
    """A line of a report. As a string it is the safe text, so whatever formats or joins it drops the `detail`."""

    detail: str

    def __new__(cls, message: str, detail: str = "") -> Self:
        self = super().__new__(cls, message)
        self.detail = detail or unredacted(message)
        return self

    @classmethod
    def of(cls, error: RowcallError, prefix: str = "") -> Self:
        return cls(f"{prefix}{error}", f"{prefix}{error.detail}")


def unredacted(text: str) -> str:
    """The text for the user's own terminal."""
    return text.detail if isinstance(text, Message) else text
