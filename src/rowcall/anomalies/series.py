"""The past of one figure, and how unusual a new value of it is."""

import math
from enum import IntEnum
from statistics import median

from msgspec import Struct

_RECENT, _RARE = 30, 10
_DEVIATIONS = 4
_MAD_TO_DEVIATION = 1.4826
_PRECEDENT = 0.6
"""An earlier value is a precedent if it went at least this share of the way."""
_FEW_VALUES, _WIDER_WITH_FEW = 5, 2.5
_LEAST_SHARE, _LEAST_EVIDENCE = 0.01, 11


class Grade(IntEnum):
    NORMAL = 0
    MILD = 1
    BY_DESIGN = 2
    """Large, but the table has had the like before."""
    GROSS = 3


class Series(Struct, omit_defaults=True):
    recent: list[float] = []
    rare: list[float] = []
    """The unusual values that have left `recent`. So a month's end is remembered, however often the table changes."""
    accepted: list[float] = []
    """The values that are known to be right."""

    @property
    def typical(self) -> float:
        return median(self.recent)

    def grade(self, value: float, mild: float, gross: float = math.inf) -> Grade:
        """`mild` and `gross` are the least distances from the median that count as such.

        A value must also lie four deviations away. Two precedents make a gross value normal, as does one that was
        accepted. For a mild value one is enough.
        """
        if not self.recent:
            return Grade.NORMAL
        typical = self.typical
        distance, side = abs(value - typical), math.copysign(1, value - typical)
        if distance < min(gross, mild * (_WIDER_WITH_FEW if len(self.recent) < _FEW_VALUES else 1)):
            return Grade.NORMAL

        def precedents(values: list[float]) -> int:
            return sum(side * (each - typical) >= _PRECEDENT * distance for each in values)

        known = 2 * precedents(self.accepted) + precedents(self.recent + self.rare)
        is_far = distance >= _DEVIATIONS * self._deviation()
        if distance >= gross:
            return Grade.GROSS if is_far and known < 2 else Grade.BY_DESIGN
        return Grade.MILD if is_far and not known else Grade.NORMAL

    def add(self, value: float, *, is_accepted: bool = False) -> None:
        self.recent.append(round(value, 2))
        if is_accepted:
            self.accept(value)
        if len(self.recent) > _RECENT:
            oldest = self.recent.pop(0)
            if abs(oldest - self.typical) > max(_DEVIATIONS * self._deviation(), 0.1):
                self.rare = [*self.rare, oldest][-_RARE:]

    def accept(self, value: float) -> None:
        self.accepted = [*self.accepted, round(value, 2)][-_RARE:]

    def _deviation(self) -> float:
        typical = self.typical
        return _MAD_TO_DEVIATION * median(abs(each - typical) for each in self.recent)


def may_be_chance(share: float, usual: float, rows: int) -> bool:
    """Whether so high a share of so few rows could be an accident. By Chernoff's bound, it is not at 1 in 60,000."""
    usual = max(usual, _LEAST_SHARE)
    if share <= usual:
        return True
    divergence = sum(p * math.log(p / q) for p, q in ((share, usual), (1 - share, 1 - usual)) if p > 0)
    return rows * divergence < _LEAST_EVIDENCE
