"""Chooses and places the boxes of a lineage graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rowcall.operations.report.flow import Box, Flow
from rowcall.operations.report.layout import GraphLayout, lay_out

_STEPS, _MOST_IN_A_STEP = 2, 8


@dataclass(frozen=True)
class Drawing:
    boxes: dict[str, Box]
    layout: GraphLayout
    left_out: int = 0
    """How many more boxes lie as near as those that it shows."""


def draw(flow: Flow, ids: Collection[str], left_out: int = 0) -> Drawing:
    boxes = {id: flow.boxes[id] for id in sorted(ids)}
    # No browser is at hand to measure text, so this allows for a wide font.
    widths = {id: round(max(len(box.name) * 7.3, len(box.caption) * 6.2)) + 18 for id, box in boxes.items()}
    return Drawing(boxes, lay_out({id: [p for p in flow.parents[id] if p in boxes] for id in boxes}, widths), left_out)


def draw_neighbourhood(flow: Flow, id: str, children: Mapping[str, Sequence[str]]) -> Drawing:
    """Two steps up and two down. Where a step has too many boxes, those in trouble come first."""
    shown, near = {id}, {id}
    for neighbours in (flow.parents, children):
        step = [id]
        for _ in range(_STEPS):
            found = {other for each in step for other in neighbours.get(each, ())} - shown
            step = sorted(found, key=lambda each: (not flow.boxes[each].mark, each))[:_MOST_IN_A_STEP]
            shown, near = shown.union(step), near | found
    return draw(flow, shown, len(near - shown))
