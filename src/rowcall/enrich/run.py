"""One enrichment, from its input to its table."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.errors import Message, RowcallError, SettingsError, TransientError
from rowcall.core.locks import file_lock
from rowcall.core.wording import counted
from rowcall.enrich.asking import Asking, Sessions, Stopped
from rowcall.enrich.inputs import NotReady
from rowcall.enrich.providers import open_provider
from rowcall.enrich.questions import Questions
from rowcall.enrich.report import NO_MODEL, EnrichmentResult, EnrichReport
from rowcall.enrich.standing import Standing
from rowcall.enrich.table import create_enriched_tables
from rowcall.enrich.version import Version
from rowcall.ledger.answers import forget_failures
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.enrichments import EnrichmentState, Tally
from rowcall.ledger.state import utc_now
from rowcall.warehouse.interface import Session

_SHOWN_REASONS = 3


def chosen(project: Project, names: Sequence[str] | None) -> list[str]:
    """All, if none is named."""
    if unknown := [name for name in names or () if name not in project.enrichments]:
        known = ", ".join(project.enrichments) or "none"
        raise SettingsError(f"rowcall.yml has no enrichment {unknown[0]!r}. Its enrichments: {known}.")
    return list(dict.fromkeys(names or project.enrichments))


def run_enrichment(project: Project, name: str, *, retry_failed: bool = False) -> EnrichmentResult:
    """What stops this enrichment is in its result, so that it stops no other."""
    with enrichment_lock(project) as asker:
        return run_in(open_warehouse(project).write, project, name, asker, retry_failed=retry_failed)


def run_in(
    sessions: Sessions, project: Project, name: str, asker: str, *, retry_failed: bool = False
) -> EnrichmentResult:
    """`asker` names this run to others."""
    if not project.llm_of(name):
        return EnrichmentResult(name, waits_for=NO_MODEL)
    try:
        with starting(sessions, project, name, asker) as asking:
            return _run(asking, project, retry_failed)
    except TransientError:
        raise
    except RowcallError as error:
        with sessions() as db:
            Standing.of(db, project, name).save(ran_at=utc_now(), problem=str(error), settled=None)
        return EnrichmentResult(name, problem=Message.of(error))


@contextmanager
def starting(sessions: Sessions, project: Project, name: str, asker: str) -> Iterator[Asking]:
    """Needs a model."""
    llm, version = project.llm_of(name), Version.of(project, EnrichmentState(name))
    assert llm
    if version.settings.max_cost is not None and not llm.price and llm.provider != "local":
        raise RowcallError("`max_cost` needs a price. Give the `llm` one, such as price: {input: 0.15, output: 0.60}.")
    with closing(open_provider(project, llm)) as provider:
        yield Asking(sessions, version, llm, provider, asker)


def report_if_up_to_date(project: Project) -> EnrichReport | None:
    """Gives the report of a run in which no enrichment has anything to ask, or None if one must run."""
    with enrichment_lock(project), open_warehouse(project).write() as db:
        create_enriched_tables(db.landing, project)
        results = [
            _idle_result(Standing.of(db, project, name))
            if project.llm_of(name)
            else EnrichmentResult(name, waits_for=NO_MODEL)
            for name in project.enrichments
        ]
    return EnrichReport(tuple(filter(None, results))) if all(results) else None


def _idle_result(standing: Standing, *, retry_failed: bool = False) -> EnrichmentResult | None:
    """Gives the result of an enrichment that is up to date or waits for its input, or None if it has work."""
    name, last = standing.stored.name, standing.stored.last_assessment
    try:
        if not standing.is_up_to_date or retry_failed or last.tally.to_ask:
            return None
    except NotReady as reason:
        _note_run(standing)
        return EnrichmentResult(name, waits_for=str(reason))
    _note_run(standing, cache_hits=last.tally.answered)
    return EnrichmentResult(name, cache_hits=last.tally.answered, assessment=last)


def _note_run(standing: Standing, cache_hits: int | None = None, problem: str | None = None) -> None:
    stored = standing.stored
    runs = (stored.runs_since or 0) + 1 if stored.waiting_since and not problem else 0
    hits = stored.cache_hits if cache_hits is None else cache_hits
    standing.save(ran_at=utc_now(), cache_hits=hits, problem=problem, runs_since=runs)


def _run(asking: Asking, project: Project, retry_failed: bool) -> EnrichmentResult:
    """With `min_accuracy`, it asks about the labelled rows first, and about the rest only if those score well."""
    version, result, stopped = asking.version, EnrichmentResult(asking.version.name), None
    only_labelled = version.settings.min_accuracy is not None
    with ExitStack() as stack:
        try:
            with asking.sessions() as db:
                create_enriched_tables(db.landing, project)
                standing = Standing.of(db, project, version.name)
                if idle := _idle_result(standing, retry_failed=retry_failed):
                    return idle
                result = replace(result, cache_hits=_begin(standing, retry_failed).answered)
                only = standing.answers.is_labelled if only_labelled else "true"
                questions = Questions.read(standing.answers, asking.provider, stack, only)
            questions.ask(asking)
            if only_labelled:
                _ask_the_rest(asking, project, stack)
        except Stopped as stop:
            stopped = stop
        except NotReady:  # It has changed meanwhile, which the next step finds too.
            pass
    reasons = tuple(reason for reason, _ in asking.reasons.most_common(_SHOWN_REASONS))
    result = replace(result, spent=asking.spent, newly_failed=asking.reasons.total(), reasons=reasons)
    with asking.sessions() as db:
        return _finish(db, project, asking, result, stopped)


def _begin(standing: Standing, retry_failed: bool) -> Tally:
    """Whatever is wrong with its key, its overrides or its labels is raised here, before anything is paid."""
    standing.prepare()
    tally = standing.assess().tally
    standing.save(settled=None)
    for task in standing.version.tasks if retry_failed else ():
        forget_failures(standing.db, task.id)
    return tally


def _ask_the_rest(asking: Asking, project: Project, stack: ExitStack) -> None:
    with asking.sessions() as db:
        standing = Standing.of(db, project, asking.version.name)
        if standing.is_inaccurate():
            return
        answers = standing.answers
        questions = Questions.read(answers, asking.provider, stack, answers.shares_no_input(answers.is_labelled))
    questions.ask(asking)


def _finish(
    db: Session, project: Project, asking: Asking, result: EnrichmentResult, stopped: Stopped | None
) -> EnrichmentResult:
    standing = Standing.of(db, project, result.name)
    try:
        changed = standing.update_table()
    except NotReady as reason:  # The build that is due finds these answers in the cache.
        _note_run(standing, result.cache_hits, str(stopped) if stopped else None)
        return replace(result, waits_for=str(reason), problem=Message.of(stopped) if stopped else None)
    if result.newly_failed and asking.provider.reads_in_warehouse:
        standing.answers.note_failed_inputs()
    found = standing.stored.last_assessment
    remain = f"{counted(found.tally.to_ask, 'row')} {'remains' if found.tally.to_ask == 1 else 'remain'}. "
    problem = Message.of(stopped, remain) if stopped else None
    _note_run(standing, result.cache_hits, problem and str(problem))
    elsewhere = min(asking.left_to_others, found.tally.waiting)
    waits_for = f"another run is asking about {counted(elsewhere, 'row')}, or was killed within the hour"
    return replace(
        result, assessment=found, changed=changed, problem=problem, waits_for=waits_for if elsewhere else None
    )


@contextmanager
def enrichment_lock(project: Project) -> Iterator[str]:
    """Runs on one machine take turns, so a claim in its name that a run finds there is that of a dead one."""
    file = project.state_dir / f"enrich-{digest(project.target)}.lock"
    with file_lock(file, "Waiting for another run to finish enriching"):
        yield digest(socket.gethostname(), file)
