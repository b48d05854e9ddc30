"""The one policy for trying again: what is retried, how often, and after which pauses."""

import random

import tenacity

from rowcall.core import progress
from rowcall.core.errors import TransientError

BACK_OFF: tuple[float, ...] = (1, 4, 15)
"""The seconds to wait after the first, the second and the third failure. The fourth is final."""


def back_off(failures: int) -> float | None:
    """Gives the pause after so many failures, or None to give up. Its jitter keeps workers from retrying in step."""
    return BACK_OFF[failures - 1] * random.uniform(1, 1.3) if failures <= len(BACK_OFF) else None


def doubling_pause(failures: int, longest: float) -> float:
    """Gives the pause after so many failures, for a process that stays up and so never gives up."""
    return min(2.0 ** min(failures, 10), longest)


def attempts(error: type[Exception], most: int | None = None) -> tenacity.Retrying:
    """Tries again at once after this error, which says that another run has changed what the work stood on.

    Use it as `for attempt in attempts(Conflict): with attempt: ...`. The last attempt's error is raised as it is.
    """
    stop = tenacity.stop_after_attempt(most) if most else tenacity.stop_never
    return tenacity.Retrying(retry=tenacity.retry_if_exception_type(error), stop=stop, reraise=True)


def _say_why(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    progress.say_waiting(f"Trying again: {state.outcome.exception()}")


retried = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TransientError),
    wait=lambda state: back_off(state.attempt_number) or 0,
    stop=lambda state: back_off(state.attempt_number) is None,
    before_sleep=_say_why,
    reraise=True,
)
"""Decorates work that reaches outside: a TransientError is retried with back-off, and any other fails at once."""
