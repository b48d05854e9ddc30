"""Tries the settings on a few inputs, and says what the rest would take. The answers go only to the cache."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.answers import Answers
from rowcall.enrich.asking import Asking, Stopped
from rowcall.enrich.input_rows import Source
from rowcall.enrich.inputs import InputTable, NotReady
from rowcall.enrich.questions import Questions
from rowcall.enrich.run import enrichment_lock, starting
from rowcall.enrich.standing import Standing
from rowcall.ledger.calls import Spent, last_spent, recently_spent
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.enrichments import Score, Tally

_SHOWN_LENGTH = 300


@dataclass(frozen=True)
class SampledRow:
    input: str
    """Its values, without the prompt."""
    new: dict[str, str | None]
    published: dict[str, str | None]
    """By field. It lacks those for which readers have no row or no column."""

    @property
    def has_changed(self) -> bool:
        return any(self.new[name] != value for name, value in self.published.items())


@dataclass(frozen=True)
class Forecast:
    """What the inputs that are left would take, by the average call."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """None without a price."""
    days: int | None
    """Under the caps, today included. None if they allow nothing."""


@dataclass(frozen=True)
class Sample:
    version: str
    model: str | None
    rows: list[SampledRow]
    tally: Tally
    scores: tuple[Score, ...]
    spent: Spent
    rest: Forecast
    reasons: list[str]
    stopped: Stopped | None


def sample(project: Project, name: str, size: int) -> Sample:
    """The same rows are taken for every version, labelled ones first, so that two prompts can be compared."""
    warehouse, stopped = open_warehouse(project), None
    try:
        with enrichment_lock(project) as asker, starting(warehouse.write, project, name, asker) as asking:
            with ExitStack() as stack:
                with warehouse.write() as db:
                    standing = Standing.of(db, project, name)
                    standing.assess()  # It raises if a setting is wrong.
                    only = _chosen(standing.answers, size)
                    questions = Questions.read(standing.answers, asking.provider, stack, only)
                    standing.save(settled=None)
                try:
                    questions.ask(asking)
                except Stopped as stop:
                    stopped = stop
            with warehouse.write() as db:
                answers, version = Standing.of(db, project, name).answers, asking.version
                found = _compared(answers, only), answers.tally(only), answers.scores(only)
                reasons = [reason for reason, _ in asking.reasons.most_common(3)]
                return Sample(version.id, version.model, *found, asking.spent, _rest(answers, asking), reasons, stopped)
    except NotReady as reason:
        raise RowcallError(f"{name} cannot be tried yet: {reason}. Run `rowcall build` first.") from None


def _chosen(answers: Answers, size: int) -> str:
    """Gives a condition on the input's rows, which takes one row for each of so many inputs."""
    rank = f"case when {answers.is_labelled} then 0 else 1 end as place"
    rows = f"select row_id, input_key, {rank} from ({answers.rows.sql}) as all_rows where input_key is not null"
    first = "row_number() over (partition by input_key order by place, row_id) = 1"
    query = f"select row_id from ({rows}) as ranked qualify {first} order by place, row_id limit {size}"
    return f"row_id in ({', '.join(str(id) for (id,) in answers.db.rows(query)) or 'null'})"


def _compared(answers: Answers, only: str) -> list[SampledRow]:
    db, columns, rows = answers.db, answers.columns(), answers.rows
    fields = [field for field in answers.version.fields if field.type != "vector"]
    values = (f"coalesce(inputs.value_{place}, '')" for place in range(len(rows.shape.columns)))
    shown = "left(" + " || ' | ' || ".join(values) + f", {_SHOWN_LENGTH})"
    select = ", ".join(["inputs.row_id", shown, *(db.as_text(columns[field.name], field.type) for field in fields)])
    names = [field.name for field in fields]
    published = _published(answers, names, only)
    return [
        SampledRow(input, dict(zip(names, new, strict=True)), published.get(id, {}))
        for id, input, *new in db.rows(
            f"select distinct {select} from {answers.table_rows} and inputs.{only} order by 1"
        )
    ]


def _published(answers: Answers, fields: list[str], only: str) -> dict[int, dict[str, str | None]]:
    """By `row_id`. A published row is found by the key, or else by those of the prompt's columns that it has."""
    db, name, rows = answers.db, answers.version.name, answers.rows
    table = Source(db, InputTable(name, Relation(ENRICHED, name), None))
    texts = {c: db.as_text(id, rows.source.columns[c]) for c, id in zip(rows.shape.key, rows.ids, strict=False)}
    if not (texts and texts.keys() <= table.columns.keys()):
        texts = {column: f"value_{place}" for place, column in enumerate(rows.shape.columns) if column in table.columns}
    if not (texts and (fields := [field for field in fields if field in table.columns])):
        return {}
    stored = ", ".join(f"{table.text(column)} as old_{place}" for place, column in enumerate([*texts, *fields]))
    is_same = " and ".join(f"old_{place} is not distinct from {text}" for place, text in enumerate(texts.values()))
    query = (
        f"select row_id, {', '.join(f'min(old_{len(texts) + place})' for place in range(len(fields)))}"
        f" from (select * from ({rows.sql}) as all_rows where {only}) as inputs"
        f" join (select {stored} from {table.live_rows}) as published on {is_same} group by row_id"
    )
    return {id: dict(zip(fields, old, strict=True)) for id, *old in db.rows(query)}


def _rest(answers: Answers, asking: Asking) -> Forecast:
    db, version, settings = answers.db, answers.version, answers.version.settings
    calls, recent = answers.tally().to_ask, recently_spent(db, version.name)
    known = asking.spent if asking.spent.calls else last_spent(db, version.name, [task.id for task in version.tasks])
    scale = calls / max(known.calls, 1)
    days = [_days(calls, settings.max_calls, recent.calls)]
    if settings.max_cost is not None:
        days.append(_days(known.cost * scale, settings.max_cost, recent.cost))
    tokens = round(known.input_tokens * scale), round(known.output_tokens * scale)
    return Forecast(calls, *tokens, known.cost * scale if asking.llm.price else None, max(days) if all(days) else None)


def _days(need: float, cap: float, used: float) -> int:
    """Today included. It gives 0 if the cap allows nothing."""
    beyond_today = need - max(cap - used, 0)
    return 1 if beyond_today <= 0 else 1 + math.ceil(beyond_today / cap) if cap else 0
