"""What a build did, and the notices that it passes on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from rowcall.core.attention import Attention
from rowcall.core.errors import Message
from rowcall.dbt_project.graph import Graph
from rowcall.ledger.builds import PipelineStatus, held_back
from rowcall.ledger.findings import Finding
from rowcall.ledger.notices import MAY_LACK_ROWS, UPGRADE, clear_notice, read_notices
from rowcall.ledger.pauses import read_pauses
from rowcall.ledger.publications import left_behind
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class PipelineResult:
    name: str
    status: PipelineStatus
    reason: str | None = None
    copied: tuple[tuple[str, int | None], ...] = ()
    """What this build published, with the row counts of the tables."""
    is_news: bool = False
    """Whether its status or reason differs from the last build's."""
    held: tuple[str, ...] = ()
    """The models that are held back, where the pipeline's others are published without them."""
    dropped: tuple[str, ...] = ()
    """The marts that this build dropped, since they have left the pipeline's folder."""
    waiting: tuple[str, ...] = ()
    """The models that are published once an enrichment has answered."""
    lineage: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The address of each of `copied`, with the source tables that it rests on."""


@dataclass(frozen=True)
class BuildReport:
    built: tuple[str, ...] = ()
    """The names of the models, seeds and snapshots."""
    tests_passed: int = 0
    errors: tuple[Attention, ...] = ()
    warnings: tuple[Attention, ...] = ()
    pipelines: tuple[PipelineResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    """All that stand after this build."""
    new_findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    passed_over: tuple[str, ...] = ()
    """What `rowcall publish` overruled. These are no failures of this build, and still stand for the next."""
    losses: tuple[str, ...] = ()
    """The models that may have lost rows under an earlier release. They fail the first build, and hold nothing back."""

    def followed_by(self, later: "BuildReport") -> "BuildReport":
        """Gives one report of two passes."""
        before = {pipeline.name: pipeline for pipeline in self.pipelines}
        pipelines = (
            replace(
                now,
                copied=then.copied + now.copied,
                lineage=then.lineage + now.lineage,
                dropped=then.dropped + now.dropped,
                is_news=then.is_news or now.is_news,
            )
            for now in later.pipelines
            for then in [before.get(now.name, PipelineResult(now.name, now.status))]
        )
        names = ("built", "errors", "warnings", "new_findings", "notes", "passed_over", "losses")
        both: dict[str, Any] = {n: tuple(dict.fromkeys(getattr(self, n) + getattr(later, n))) for n in names}
        return replace(later, **both, tests_passed=self.tests_passed + later.tests_passed, pipelines=tuple(pipelines))

    @property
    def failures(self) -> list[str]:
        held = [held_back(p.name, p.reason).text for p in self.pipelines if p.status == "held back"]
        found = [f.attention.message for f in self.findings if f.is_error and f.title not in self.passed_over]
        errors = [
            Message(str(p), f"{p.kind} {p.subject}: {p.detail or p.message}")
            for p in self.errors
            if f"{p.kind} {p.subject} failed" not in self.passed_over
        ]
        return [*errors, *found, *held, *self.losses]


def standing_notes(db: Session) -> tuple[str, ...]:
    return (
        *(str(pause) for pause in read_pauses(db) if pause.kind != "source"),
        *left_behind(db),
        *read_notices(db).values(),
    )


def take_notices(db: Session, graph: Graph, refreshed: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Gives the first build after an upgrade what that did, and each model that may have lost rows before it.

    Such a model needs attention until it is built anew or taken over as it is.
    """
    notices, losses = read_notices(db), []
    for subject in (subject for subject in notices if subject.startswith(MAY_LACK_ROWS)):
        if (id := subject.removeprefix(MAY_LACK_ROWS)) in refreshed or id not in graph.nodes:
            clear_notice(db, subject)
        else:
            losses.append(notices[subject])
    if UPGRADE not in notices:
        return (), ()
    clear_notice(db, UPGRADE)
    return (notices[UPGRADE],), tuple(losses)


def accept_losses(db: Session) -> None:
    for subject in (subject for subject in read_notices(db) if subject.startswith(MAY_LACK_ROWS)):
        clear_notice(db, subject)
