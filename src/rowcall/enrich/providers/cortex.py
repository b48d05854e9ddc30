"""Snowflake Cortex: one statement for each batch, over a temporary table, so that no input leaves the warehouse."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from rowcall.config.llm import LlmSettings
from rowcall.config.project import Project
from rowcall.core.errors import Message, RowcallError
from rowcall.enrich.fields import Field
from rowcall.enrich.providers.interface import (
    CUT_OFF,
    TRIAL_INPUT,
    TRIAL_TOKENS,
    UNDER_WAY,
    Batch,
    Provider,
    Reply,
    Usage,
)
from rowcall.enrich.task import Task
from rowcall.ledger.connect import open_landing, open_warehouse
from rowcall.warehouse.interface import Loading, Sql, WarehouseError

_NOT_SNOWFLAKE = "The provider cortex runs inside Snowflake. Give this target another provider: openai or local."
_ACCESS = (
    "Check that `model` is in SHOW CORTEX BASE MODELS, that the account may use Cortex, and that the role has "
    "USE AI FUNCTIONS and the database role SNOWFLAKE.CORTEX_USER."
)
_BEFORE_ANY_CALL = re.compile(
    r"compilation error|unknown model|unavailable in your region|insufficient privileges|trial accounts?"
    r"|deprecated|legacy|retired|end.of.life",
    re.IGNORECASE,
)


class CortexProvider(Provider):
    batch_size = 1000
    reads_in_warehouse = True

    def __init__(self, llm: LlmSettings, project: Project) -> None:
        self.llm, self.project = llm, project
        self._held: dict[str, tuple[Sql, str]] = {}
        """By task: the session, and its temporary table of inputs."""

    @contextmanager
    def holding(self, task: Task, db: Loading, query: str) -> Iterator[tuple[Loading, str]]:
        if not db.capabilities.cortex:
            raise RowcallError(_NOT_SNOWFLAKE)
        with open_landing(self.project).read() as own, own.scratch_table(f"as {query}") as table:
            self._held[task.id] = own, table
            yield own, f"select input_key, null, size, failures from {table} order by coalesce(failures, 0), input_key"

    def check(self, tasks: list[Task]) -> list[str]:
        """Compiles each call over no rows, and makes one short call to each function: any model's name compiles."""
        if not (warehouse := open_warehouse(self.project)).capabilities.cortex:
            return [_NOT_SNOWFLAKE]
        plain = (replace(t, kind="complete", fields=(Field("answer"),)) if t.schema else t for t in tasks)
        trials = {task.kind: replace(task, max_tokens=TRIAL_TOKENS) for task in plain}
        rows = f"from (select {_constant(TRIAL_INPUT)} as input)"
        try:
            with warehouse.read() as db:
                for task in tasks:
                    db.rows(f"select {self._call(task)} {rows} where false")
                if any(db.value(f"select {self._call(task)} {rows}") is None for task in trials.values()):
                    return [f"Cortex gave no answer to a trial call. {_ACCESS}"]
        except WarehouseError as error:
            return [f"{error.detail} {_ACCESS}"]
        except RowcallError as error:
            return [error.detail]
        return []

    def ask(self, task: Task, batch: Batch) -> None:
        """A lost connection takes the table of inputs with it, so that error is raised, and the run starts again."""
        db, table = self._held[task.id]
        keys = ", ".join(map(_constant, batch.inputs))
        batch.replies |= dict.fromkeys(batch.inputs, UNDER_WAY)
        try:
            results = dict(db.rows(f"select input_key, {self._call(task)} from {table} where input_key in ({keys})"))
        except WarehouseError as error:
            # A row's own fault gives NULL, so a statement that fails is never the rows' fault.
            cause = _BEFORE_ANY_CALL.search(error.detail)
            advice = _ACCESS if cause else f"If it ran out of time, lower `batch_size`. {_ACCESS}"
            what = f"Cortex cannot be used ({cause[0]})" if cause else "A statement of Cortex calls failed"
            reason = Message(f"{what}: {error} {advice}", f"{what}: {error.detail} {advice}")
            failure = Reply("", Usage() if cause else None, "unusable", reason, was_sent=not cause)
            batch.replies |= dict.fromkeys(batch.inputs, failure)
        else:
            batch.replies |= {key: _reply(task, results.get(key)) for key in batch.inputs}

    def _call(self, task: Task) -> str:
        """AI_COMPLETE takes one string, so the instruction stands before the input."""
        if task.kind == "embed":
            return f"to_json(cast(ai_embed({_constant(self.llm.model)}, input) as array))"
        if task.target:
            return f"ai_translate(input, {_constant(task.source or '')}, {_constant(task.target)})"
        instruction = f"{task.instruction}\n\n"
        arguments = {
            "model": _constant(self.llm.model),
            "prompt": f"{_constant(instruction)} || input" if task.instruction else "input",
            "model_parameters": _constant({"temperature": task.temperature or 0, "max_tokens": task.max_tokens}),
            **({"response_format": _constant({"type": "json", "schema": task.schema})} if task.schema else {}),
            "show_details": "true",
        }
        return f"ai_complete({', '.join(f'{name} => {value}' for name, value in arguments.items())})"


def _constant(value: object) -> str:
    """Cortex takes its options as constants, not as parameters."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_constant(key)}: {_constant(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_constant, value))}]"
    return exp.convert(value).sql(dialect="snowflake")


def _reply(task: Task, result: str | None) -> Reply:
    if result is None:
        return Reply("", None, "rejected", "Cortex gave NULL, as it does for a row that it cannot process")
    if task.kind in ("translate", "embed"):
        return Reply(result, None)  # These two give no count of tokens.
    try:
        envelope = json.loads(result)
        envelope = json.loads(envelope) if isinstance(envelope, str) else envelope
        counts = envelope.get("usage") or {}
        usage = Usage(*(int(counts.get(f"{part}_tokens") or 0) for part in ("prompt", "completion", "total")))
        structured = envelope.get("structured_output")
        message = structured[0]["raw_message"] if structured else envelope["choices"][0]["messages"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply("", None, "rejected", "the reply of AI_COMPLETE has no answer where it is documented")
    if usage.completion >= task.max_tokens:
        return Reply("", usage, "reply", CUT_OFF)
    return Reply(
        message if isinstance(message, str) else json.dumps(message) if message else "", usage if counts else None
    )
