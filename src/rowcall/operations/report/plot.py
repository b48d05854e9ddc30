"""The geometry of a small bar chart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

HEIGHT, BAR_WIDTH = 96, 44
_STEP, _MOST_BARS = 64, 10


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str
    mark: str = ""
    """anomaly or held."""
    title: str = ""
    x: int = 0
    height: int = 0


@dataclass(frozen=True)
class Plot:
    name: str
    bars: list[Bar]
    width: int


def plot(name: str, bars: Sequence[Bar]) -> Plot | None:
    """Places the last bars, on an axis that starts at 0. None if there are none."""
    shown = bars[-_MOST_BARS:]
    most = max((bar.value for bar in shown), default=0) or 1
    placed = [
        replace(bar, x=place * _STEP + _STEP // 2, height=max(1, round(HEIGHT * bar.value / most)))
        for place, bar in enumerate(shown)
    ]
    return Plot(name, placed, len(placed) * _STEP) if placed else None
