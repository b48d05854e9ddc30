"""What the enrich flow tells Prefect: counts, and never an input or an answer."""

from rowcall.config.project import Project
from rowcall.enrich.report import EnrichReport
from rowcall.events.announce import ENRICHED, attach, emit


def announce_enrichment(project: Project, report: EnrichReport) -> None:
    rows: list[dict[str, object]] = [
        {
            "enrichment": outcome.name,
            "calls": outcome.calls,
            "tokens": outcome.tokens,
            "cache hits": outcome.cache_hits,
            "answered": outcome.tally.answered,
            "failed": outcome.tally.failed,
            "waiting": outcome.tally.waiting,
        }
        for outcome in report.outcomes
        if outcome.calls or outcome.changed
    ]
    attach(project, "enrichments", "Model calls", rows)
    if report.changed:
        emit(project, ENRICHED, "enrichments", enrichments=report.changed)
