"""Where each enrichment stands, and what a run would ask. Nothing here calls a model."""

from dataclasses import dataclass

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, TransientError
from rowcall.enrich.inputs import NotReady, read_input
from rowcall.enrich.providers import has_model
from rowcall.enrich.report import failed_rows
from rowcall.enrich.run import is_up_to_date
from rowcall.enrich.task import tasks_of
from rowcall.ledger.answers import Tally, read_last_run, recent_calls, total_spent
from rowcall.ledger.inputs import MAX_FAILURES
from rowcall.warehouse.interface import Session

_EXAMPLES = 3


@dataclass(frozen=True)
class EnrichmentStatus:
    """Rows are distinct inputs, once for each language of a translation."""

    name: str
    calls: int
    """Ever, retries included."""
    tokens: int
    calls_left: int
    """Under `max_calls`, now."""
    cache_hits: int
    """In the last run."""
    answered: int
    failed: int
    waiting: int
    waits_for: str | None
    """Why it cannot run now, where that is no fault."""
    problem: str | None
    """What somebody should fix. It begins with the enrichment's name."""


@dataclass(frozen=True)
class DryRun:
    status: EnrichmentStatus
    to_ask: int
    examples: tuple[tuple[str | None, str], ...]
    """Instructions and inputs."""


def enrichment_statuses(db: Session, project: Project) -> list[EnrichmentStatus]:
    return [_status(db, project, name)[0] for name in project.enrichments]


def dry_run(db: Session, project: Project, name: str, *, retry_failed: bool = False) -> DryRun:
    status, tally = _status(db, project, name)
    examples = [
        (task.instruction, entry.input or "")
        for task in (tasks_of(project.enrichments[name], project.llm) if tally.to_ask else ())
        for entry in read_input(db, project, name).unanswered(db, task.id, _EXAMPLES)
    ]
    return DryRun(status, tally.to_ask + tally.given_up * retry_failed, tuple(examples))


def _status(db: Session, project: Project, name: str) -> tuple[EnrichmentStatus, Tally]:
    enrichment, last = project.enrichments[name], read_last_run(db, name)
    tally, waits_for, problem = Tally(), None, None
    try:
        input = read_input(db, project, name)
        is_known = is_up_to_date(db, project, input, last)
        tally = last.tally if is_known else input.tally(db, [t.id for t in tasks_of(enrichment, project.llm)])
    except NotReady as reason:
        tally, waits_for = last.tally, str(reason)
    except TransientError:
        raise
    except RowcallError as error:
        problem = str(error)
    if not has_model(project):
        waits_for = "no language model is set up"
    elif last.problem and tally.to_ask:
        problem = last.problem
    elif tally.failed:
        again = f"; after {MAX_FAILURES} tries, only `rowcall enrich --retry-failed` asks again"
        problem = failed_rows(name, tally.failed) + again * bool(tally.given_up)
    calls, tokens = total_spent(db, name)
    left = max(0, enrichment.max_calls - recent_calls(db, name))
    counts = (last.cache_hits, tally.answered, tally.failed, tally.waiting)
    return EnrichmentStatus(name, calls, tokens, left, *counts, waits_for, problem and f"{name}: {problem}"), tally
