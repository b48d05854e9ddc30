"""What is found in a model when it is adopted is shown, and blocks only if it gets worse."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rowcall.core.wording import counted
from rowcall.dbt_project.graph import Graph, reach
from rowcall.ledger.baselines import Baseline, Extent, write_baselines
from rowcall.ledger.findings import BLOCKING, Finding
from rowcall.warehouse.interface import Session

_CRASHED = ("check_crashed", "")
_MARGIN = 0.05
"""Of the share, or of the rest if that is smaller. A steady rate of loss is never quite steady."""


class Baselines:
    def __init__(
        self, stored: Mapping[str, Baseline], graph: Graph, adopted: Collection[str], *, may_tighten: bool
    ) -> None:
        """A build in which something failed may have seen only a part of the data, and so may not tighten them."""
        self._stored, self._baselines, self._may_tighten = stored, dict(stored), may_tighten

        def ephemeral_parents(id: str) -> list[str]:
            return [parent for parent in graph.nodes[id].parents if graph.nodes[parent].materialized == "ephemeral"]

        self._adopted = reach((id for id in adopted if id in graph.nodes), ephemeral_parents)

    def is_first_look(self, id: str) -> bool:
        """A look that crashed has seen nothing."""
        return _CRASHED in self._baselines[id] if id in self._baselines else id in self._adopted

    def judge(self, id: str, findings: Sequence[Finding]) -> list[Finding]:
        """All of a model's findings, with those errors as warnings that are no worse than its baseline."""
        blocking = sorted((finding for finding in findings if finding.check in BLOCKING), key=lambda f: f.rows)
        now = {_place(finding): Extent(finding.rows, finding.total) for finding in blocking}
        if self.is_first_look(id):
            self._baselines[id] = {**now, **{p: then for p, then in self._baselines.get(id, {}).items() if p in now}}
        if id not in self._baselines:
            return list(findings)
        judged = [_against(self._baselines[id], finding) for finding in findings]
        if self._may_tighten and _CRASHED not in now and not any(finding.is_error for finding in judged):
            kept = ((place, then) for place, then in self._baselines[id].items() if place in now)
            self._baselines[id] = {place: now[place] if now[place].share < then.share else then for place, then in kept}
        return judged

    def save(self, db: Session) -> None:
        if self._baselines != self._stored:
            write_baselines(db, self._baselines)


def _against(baseline: Baseline, finding: Finding) -> Finding:
    then = baseline.get(_place(finding))
    if not then or not finding.is_error:
        return finding
    if _is_worse(Extent(finding.rows, finding.total), then):
        note = f"That is worse than its baseline, {then.rows:,} of {counted(then.total, 'row')}."
        return replace(finding, summary=f"{finding.summary} {note}")
    note = "It was there when the model was adopted, and blocks only if it gets worse."
    return replace(finding, summary=f"{finding.summary} {note}", is_warning_only=True)


def _is_worse(now: Extent, then: Extent) -> bool:
    """More rows, which the table's growth does not explain: a larger share, or more than it has gained."""
    share = then.share + _MARGIN * max(0, min(then.share, 1 - then.share))
    explained = min(now.total * share, then.rows + now.total - then.total)
    return now.rows > max(then.rows, explained)


def _place(finding: Finding) -> tuple[str, str]:
    return finding.check, finding.join_names[0] if finding.join_names else ""
