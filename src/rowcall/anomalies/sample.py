"""What is known of some rows: their number, their NULLs and the sizes of their numbers, but none of their values."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Self

from msgspec import Struct

STEPS = 20
"""The buckets to a factor of ten. The numbers in one bucket are within 6% of its middle."""
Histogram = dict[int, int]
"""How many numbers each bucket has. A number's bucket is `round(STEPS * log10(abs(number)))`, and 0 has none."""


class Sample(Struct, omit_defaults=True):
    rows: int = 0
    nulls: dict[str, int] = {}
    """It has every column."""
    zeros: dict[str, int] = {}
    sizes: dict[str, Histogram] = {}
    """These two have every column of quantities."""
    repeats: int | None = None
    """The rows that equal another, where that was counted."""

    def __add__(self, other: "Sample") -> Self:
        """Gives both together, in the columns of `other`."""
        return type(self)(
            self.rows + other.rows,
            {name: count + self.nulls.get(name, 0) for name, count in other.nulls.items()},
            {name: count + self.zeros.get(name, 0) for name, count in other.zeros.items()},
            {name: dict(Counter(sizes) + Counter(self.sizes.get(name))) for name, sizes in other.sizes.items()},
        )

    def gained_since(self, before: "Sample", *, only_grows: bool) -> "Sample":
        """Works out the rows that a table has gained or changed from two samples of all of it, without reading them.

        Where rows have changed or gone, their number cannot be told, and the NULLs are those of the whole table.
        """
        shared = [name for name in self.sizes if name in before.sizes]
        sizes = {name: dict(Counter(self.sizes[name]) - Counter(before.sizes[name])) for name in shared}
        sizes |= {name: found for name, found in self.sizes.items() if name not in sizes}
        lost = max(((Counter(before.sizes[name]) - Counter(self.sizes[name])).total() for name in shared), default=0)
        added = self.rows - before.rows
        if not (only_grows and added > 10 * lost):
            return Sample(self.rows, self.nulls, self.zeros, sizes)

        def gained(now: Mapping[str, int], then: Mapping[str, int]) -> dict[str, int]:
            return {name: min(max(count - then[name], 0), added) for name, count in now.items() if name in then}

        return Sample(added, gained(self.nulls, before.nulls), gained(self.zeros, before.zeros), sizes)


def median(sizes: Histogram) -> float:
    """Gives the logarithm of the median, to base ten."""
    below, half = 0, sum(sizes.values()) / 2
    for bucket, count in sorted(sizes.items()):
        if below + count >= half:
            return (bucket - 0.5 + (half - below) / count) / STEPS
        below += count
    raise ValueError("There is no number.")


def share_beyond(sizes: Histogram, size: float, side: int) -> float:
    """Gives the share of the numbers that are above a size if `side` is 1, or below it if `side` is -1."""
    beyond = sum(count for bucket, count in sizes.items() if side * (bucket / STEPS - size) > 0)
    return beyond / max(sum(sizes.values()), 1)


def outermost(sizes: Histogram, count: int, side: int) -> Histogram:
    """Gives the largest `count` numbers if `side` is 1, or the smallest if it is -1."""
    taken = {}
    for bucket in sorted(sizes, reverse=side > 0):
        if count > 0:
            taken[bucket] = min(sizes[bucket], count)
            count -= sizes[bucket]
    return taken


def spelled(size: float) -> str:
    """Spells the number that has this logarithm, to two digits."""
    places = 1 - math.floor(round(size, 9))
    text = f"{round(10**size, places):,.{max(places, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
