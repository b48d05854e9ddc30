"""Places a graph in columns, left to right. An edge that skips a column has a lane there, so it passes no box."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

BOX_HEIGHT = 38
_ROW, _LANE, _MARGIN = 46, 9, 2
_PAGE_WIDTH, _LEAST_GAP, _MOST_GAP = 1340, 32, 120
_SWEEPS = 6

_Slot = tuple[str, int]
"""A node and a column: its box, or further right the lane that its edges share."""


@dataclass(frozen=True)
class Place:
    x: int
    y: int
    width: int


@dataclass(frozen=True)
class GraphLayout:
    places: Mapping[str, Place]
    paths: Sequence[str]
    """In SVG's notation."""
    width: int
    height: int


def lay_out(parents: Mapping[str, Sequence[str]], widths: Mapping[str, int]) -> GraphLayout:
    depth = _depths(parents)
    links = sorted(
        {
            ((parent, column), (child if column + 1 == depth[child] else parent, column + 1))
            for child in parents
            for parent in parents[child]
            for column in range(depth[parent], depth[child])
        }
    )
    columns: list[list[_Slot]] = [[] for _ in range(max(depth.values()) + 1)]
    for slot in sorted({*depth.items(), *(slot for link in links for slot in link)}):
        columns[slot[1]].append(slot)
    heights = {slot: _ROW if depth[slot[0]] == slot[1] else _LANE for column in columns for slot in column}
    middle = _middles(columns, links, heights)
    top = min(middle[slot] - heights[slot] / 2 for slot in middle)
    y = {slot: round(value - top) for slot, value in middle.items()}
    spans = [max(widths[id] for id, at in column if depth[id] == at) for column in columns]
    gap = max(_LEAST_GAP, min(_MOST_GAP, (_PAGE_WIDTH - sum(spans)) // max(1, len(columns) - 1)))
    lefts = [_MARGIN + sum(spans[:index]) + gap * index for index in range(len(columns))]
    paths = []
    for start, end in links:
        right, left = lefts[start[1]] + spans[start[1]], lefts[end[1]]
        lane = f" h{spans[end[1]]}" if heights[end] == _LANE else ""
        paths.append(
            f"M{right},{y[start]} C{right + gap // 2},{y[start]} {left - gap // 2},{y[end]} {left},{y[end]}{lane}"
        )
    places = {id: Place(lefts[at], y[id, at] - BOX_HEIGHT // 2, spans[at]) for id, at in depth.items()}
    return GraphLayout(places, paths, lefts[-1] + spans[-1] + _MARGIN, max(y.values()) + _ROW // 2)


def _depths(parents: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """As far left as its parents allow; one with none, such as a seed, stands just before its first reader."""
    depth: dict[str, int] = {}
    for id in TopologicalSorter(parents).static_order():
        depth[id] = max((depth[parent] + 1 for parent in parents[id]), default=0)
    for id in [id for id in parents if not parents[id]]:
        depth[id] = min((depth[child] - 1 for child in parents if id in parents[child]), default=0)
    return depth


def _middles(
    columns: list[list[_Slot]], links: Sequence[tuple[_Slot, _Slot]], heights: Mapping[_Slot, int]
) -> dict[_Slot, float]:
    """Sweeps to and fro, and moves each slot towards the mean of its neighbours."""
    before, after = defaultdict(list), defaultdict(list)
    for start, end in links:
        before[end].append(start)
        after[start].append(end)
    middle = {slot: float(index * _ROW) for column in columns for index, slot in enumerate(column)}
    for sweep in range(_SWEEPS + 1):
        neighbours = after if sweep % 2 else before
        for column in reversed(columns) if sweep % 2 else columns:
            wanted = {slot: fmean(middle[n] for n in neighbours[slot] or [slot]) for slot in column}
            column.sort(key=wanted.__getitem__)
            middle.update(_spread(column, wanted, heights))
    return middle


def _spread(column: list[_Slot], wanted: Mapping[_Slot, float], heights: Mapping[_Slot, int]) -> dict[_Slot, float]:
    """The nearest places that do not overlap: slots that would are pooled, and move as one."""
    offsets = [0.0]
    for upper, lower in pairwise(column):
        offsets.append(offsets[-1] + (heights[upper] + heights[lower]) / 2)
    pools: list[list[float]] = []
    for slot, offset in zip(column, offsets, strict=True):
        pools.append([wanted[slot] - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    starts = [fmean(pool) for pool in pools for _ in pool]
    return {slot: start + offset for slot, start, offset in zip(column, starts, offsets, strict=True)}
