"""Where each enrichment stands, and what a run would ask. Nothing here calls a model."""

from dataclasses import dataclass
from datetime import datetime

from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.enrich.inputs import NotReady
from rowcall.enrich.report import NO_MODEL, failed_rows
from rowcall.enrich.standing import Standing
from rowcall.ledger.answers import MAX_FAILURES
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.calls import recently_spent, total_spent
from rowcall.ledger.enrichments import Assessment, read_enrichments
from rowcall.ledger.publications import read_addresses
from rowcall.ledger.state import utc_now
from rowcall.warehouse.interface import Session

_EXAMPLES = 3


@dataclass(frozen=True)
class EnrichmentStatus:
    """Rows are distinct inputs, once for each language of a translation."""

    name: str
    calls: int
    """Ever, retries included, as are the tokens and the cost."""
    tokens: int
    input_tokens: int
    output_tokens: int
    cost: float
    calls_left: int
    """Under `max_calls`, now."""
    cache_hits: int
    """In the last run."""
    answered: int
    failed: int
    waiting: int
    version: str | None
    """Of the answers in its table, as is the model."""
    model: str | None
    next_version: str | None
    """That of the settings, while it is another. The counts and the scores are this one's."""
    accuracy: dict[str, float]
    """By field."""
    waiting_models: list[str]
    """The published models that lack its answers."""
    waiting_since: datetime | None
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
    return [_status(Standing.of(db, project, name))[0] for name in project.enrichments]


def dry_run(db: Session, project: Project, name: str, *, retry_failed: bool = False) -> DryRun:
    status, found = _status(standing := Standing.of(db, project, name))
    examples = [
        (task.instruction, text)
        for task in (standing.version.tasks if found.tally.to_ask and status.waits_for in (None, NO_MODEL) else ())
        for _, text, *_ in db.landing.rows(standing.answers.unanswered(task, _EXAMPLES))
    ]
    return DryRun(status, found.tally.to_ask + found.tally.given_up * retry_failed, tuple(examples))


def waits_for_answers(db: Session, project: Project) -> list[Attention]:
    """A wait is a note until it has lasted. One that has never had a model to end it stays a note."""
    items = []
    for name, state in read_enrichments(db).items() if project.enrichments else ():
        if name in project.enrichments and (since := state.waiting_since) and (models := _waiting_models(db, name)):
            has_model, limit = bool(project.llm_of(name)), project.enrichments[name].max_wait
            why = (state.last_assessment.reason or "a build is due") if has_model else NO_MODEL
            text = f"Answers from {name} are missing in {listed(models)}, since {since:%Y-%m-%d %H:%M} UTC: {why}."
            if limit is not None and utc_now() - since > limit and (has_model or state.version):
                items.append(Attention("warning", "enrichment", name, text, alert="overdue"))
            else:
                items.append(Attention("note", "enrichment", name, text))
    return items


def _waiting_models(db: Session, name: str) -> list[str]:
    published = {entry.node_id for entry in read_addresses(db).values()}
    readers = (node for node in read_nodes(db).values() if Relation(ENRICHED, name) in node.sources)
    return sorted(node.name for node in readers if node.node_id in published)


def _status(standing: Standing) -> tuple[EnrichmentStatus, Assessment]:
    db, stored, version = standing.db, standing.stored, standing.version
    name, found, waits_for, problem = stored.name, Assessment(), None, None
    try:
        is_known = standing.is_up_to_date and not stored.last_assessment.tally.to_ask
        found = stored.last_assessment if is_known else standing.assess()
    except NotReady as reason:
        found, waits_for = Assessment(tally=stored.last_assessment.tally), str(reason)
    except TransientError:
        raise
    except RowcallError as error:
        problem = str(error)
    tally = found.tally
    if not standing.project.llm_of(name):
        waits_for = waits_for if stored.version else NO_MODEL
    elif stored.problem and tally.to_ask:
        problem = stored.problem
    elif tally.failed or found.standing == "held":
        again = f"; after {MAX_FAILURES} tries, only `rowcall enrich --retry-failed` asks again"
        failures = failed_rows(name, tally.failed) + again * bool(tally.given_up) if tally.failed else ""
        problem = f"{found.reason}. {failures}".strip() if found.standing == "held" else failures
    spent = total_spent(db, name)
    status = EnrichmentStatus(
        *(name, spent.calls, spent.tokens, spent.input_tokens, spent.output_tokens, spent.cost),
        calls_left=max(0, version.settings.max_calls - recently_spent(db, name).calls),
        cache_hits=stored.cache_hits or 0,
        answered=tally.answered,
        failed=tally.failed,
        waiting=tally.waiting,
        version=stored.version,
        model=stored.model,
        next_version=version.id if version.provider and version.id != stored.version else None,
        accuracy={score.field: score.accuracy for score in found.scores},
        waiting_models=_waiting_models(db, name) if stored.waiting_since else [],
        waiting_since=stored.waiting_since,
        waits_for=waits_for,
        problem=problem and f"{name}: {problem}",
    )
    return status, found
