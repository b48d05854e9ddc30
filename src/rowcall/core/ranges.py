"""SQL that tells in which of many ranges a value lies."""

from collections.abc import Sequence


def place_among(value: str, starts: Sequence[int], first: int = 0) -> str:
    """Gives a binary search for the last of the `starts` that the value has reached. They are numbered from `first`."""
    if len(starts) <= 1:
        return str(first)
    half = len(starts) // 2
    lower, upper = place_among(value, starts[:half], first), place_among(value, starts[half:], first + half)
    return f"case when {value} < {starts[half]} then {lower} else {upper} end"
