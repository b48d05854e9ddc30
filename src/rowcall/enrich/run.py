"""One enrichment, from its input to its table."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.errors import Message, RowcallError, SettingsError, TransientError
from rowcall.core.locks import file_lock
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.enrich.asking import Asking, Stopped, cap_reached
from rowcall.enrich.inputs import NotReady, read_input, upstream_enrichments
from rowcall.enrich.providers import has_model, open_provider
from rowcall.enrich.report import EnrichmentResult, EnrichReport
from rowcall.enrich.table import refresh_table, shape_enriched_tables
from rowcall.enrich.task import Task, tasks_of
from rowcall.enrich.thoughts import TAGS, without_thoughts
from rowcall.ledger.answers import (
    LastRun,
    Tally,
    forget_failures,
    read_last_run,
    recent_calls,
    rewrite_answers,
    write_last_run,
)
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.inputs import Input
from rowcall.ledger.state import utc_now
from rowcall.ledger.tables import read_tables
from rowcall.warehouse.interface import Session

_SHOWN_REASONS = 3


def chosen(project: Project, names: Sequence[str] | None) -> list[str]:
    """All, if none is named."""
    if unknown := [name for name in names or () if name not in project.enrichments]:
        known = ", ".join(project.enrichments) or "none"
        raise SettingsError(f"rowcall.yml has no enrichment {unknown[0]!r}. Its enrichments: {known}.")
    return list(dict.fromkeys(names or project.enrichments))


def run_enrichment(project: Project, name: str, *, retry_failed: bool = False) -> EnrichmentResult:
    """Needs a model. What stops this enrichment is in its outcome, so that it stops no other."""
    assert has_model(project)
    warehouse = open_warehouse(project)
    with enrichment_lock(project) as asker:
        with warehouse.read() as db:
            reads = frozenset(upstream_enrichments(db, project, name))
        try:
            return replace(_run(project, name, asker, retry_failed), reads=reads)
        except TransientError:
            raise
        except RowcallError as error:
            with warehouse.write() as db:
                write_last_run(db, LastRun(name, utc_now(), problem=str(error)))
            return EnrichmentResult(name, problem=Message.of(error), reads=reads)


def report_if_up_to_date(project: Project) -> EnrichReport | None:
    """Gives the report of a run in which no enrichment has anything to ask, or None if one must run."""
    with enrichment_lock(project), open_warehouse(project).write() as db:
        results = [result for name in project.enrichments if (result := _idle_result(db, project, name))]
    return EnrichReport(tuple(results)) if len(results) == len(project.enrichments) else None


def _idle_result(db: Session, project: Project, name: str, *, retry_failed: bool = False) -> EnrichmentResult | None:
    """Gives the result of an enrichment that is up to date or waits for its input, or None if it has work."""
    shape_enriched_tables(db, project)
    try:
        input, last = read_input(db, project, name), read_last_run(db, name)
    except NotReady as reason:
        return EnrichmentResult(name, waits_for=str(reason))
    if retry_failed or not is_up_to_date(db, project, input, last):
        return None
    write_last_run(db, replace(last, ran_at=utc_now(), cache_hits=last.answered))
    return EnrichmentResult(name, cache_hits=last.answered, tally=last.tally)


def _run(project: Project, name: str, asker: str, retry_failed: bool) -> EnrichmentResult:
    enrichment, warehouse = project.enrichments[name], open_warehouse(project)
    tasks = tasks_of(enrichment, project.llm)
    ids = [task.id for task in tasks]
    with warehouse.write() as db:
        if idle := _idle_result(db, project, name, retry_failed=retry_failed):
            return idle
        input = read_input(db, project, name)
        write_last_run(db, replace(read_last_run(db, name), settled=None))
        for task in tasks if retry_failed else ():
            forget_failures(db, task.id)
        for task in tasks:
            _strip_cached_thoughts(db, name, input, task)
        before = input.tally(db, ids)
        allowance = max(0, enrichment.max_calls - recent_calls(db, name))
        # One more than is allowed, so that the cap is met and not just approached.
        unanswered = [input.unanswered(db, task.id, allowance + 1) if before.to_ask else [] for task in tasks]

    asking, stopped = Asking(project, name, open_provider(project), asker), None
    try:
        if before.to_ask and not allowance:
            raise Stopped(cap_reached(enrichment.max_calls))
        if before.to_ask:
            asking.provider.prepare()
        for task, entries in zip(tasks, unanswered, strict=True):
            asking.ask(task, entries)
    except Stopped as stop:
        stopped = stop

    reasons = tuple(reason for reason, _ in asking.reasons.most_common(_SHOWN_REASONS))
    outcome = EnrichmentResult(
        name, asking.calls, asking.tokens, before.answered, before, asking.reasons.total(), reasons
    )
    with warehouse.write() as db:
        try:
            input = read_input(db, project, name)
        except NotReady as reason:  # It changed meanwhile. The run after its build finds these answers in the cache.
            return replace(outcome, waits_for=str(reason), problem=Message.of(stopped) if stopped else None)
        after = input.tally(db, ids)
        problem = Message.of(stopped, f"{_remaining(after)} ") if stopped else None
        # A mistyped model or an outage must not empty a table that readers use.
        is_in_vain = not after.answered and bool(problem or after.failed)
        changed = not is_in_vain and refresh_table(db, project, name, input)
        settled = None if after.to_ask else _situation(db, project, name, input)
        counts = (before.answered, after.answered, after.given_up)
        write_last_run(db, LastRun(name, utc_now(), *counts, problem and str(problem), settled))
    return replace(outcome, tally=after, changed=changed, problem=problem)


def _strip_cached_thoughts(db: Session, name: str, input: Input, task: Task) -> None:
    """Release 0.1.0 cached thoughts with the answer. Only the input tells them from a row's own text."""
    repaired = [
        replace(entry, input=None, answer=answer or None)
        for entry in input.answers_holding(db, task.id, [tag for pair in TAGS for tag in pair])
        if (answer := without_thoughts(entry.answer or "", entry.input or "")) not in (None, entry.answer)
    ]
    rewrite_answers(db, name, task.id, repaired)


def _remaining(tally: Tally) -> str:
    return f"{counted(tally.to_ask, 'row')} {'remains' if tally.to_ask == 1 else 'remain'}."


def is_up_to_date(db: Session, project: Project, input: Input, last: LastRun) -> bool:
    """Tells, without reading the input, that nothing has changed since a run that left nothing to ask."""
    return input.changed_at is not None and last.settled == _situation(db, project, last.name, input)


def _situation(db: Session, project: Project, name: str, input: Input) -> str:
    table = read_tables(db).get(Relation(ENRICHED, name))
    tasks = [task.id for task in tasks_of(project.enrichments[name], project.llm)]
    return digest(tasks, input.query, input.parameters, input.changed_at, table and table.changed_at)


@contextmanager
def enrichment_lock(project: Project) -> Iterator[str]:
    """Runs on one machine take turns, so a claim in its name that a run finds there is that of a dead one."""
    file = project.state_dir / f"enrich-{digest(project.target)}.lock"
    with file_lock(file, "Waiting for another run to finish enriching"):
        yield digest(socket.gethostname(), file)
