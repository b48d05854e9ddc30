"""Snowflake Cortex: one statement for each batch, over the inputs that the batch has entered in the cache."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from rowcall.config.enrich import LlmSettings
from rowcall.config.project import Project
from rowcall.core.errors import Message, RowcallError, TransientError
from rowcall.enrich.providers.interface import CUT_OFF, TRIAL_INPUT, TRIAL_TOKENS, Provider, Reply
from rowcall.enrich.task import Task, tasks_of
from rowcall.ledger.answers import inputs_sql
from rowcall.ledger.connect import open_warehouse
from rowcall.warehouse.interface import WarehouseError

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
    batch_size = 100

    def __init__(self, llm: LlmSettings, project: Project) -> None:
        self.llm, self.project = llm, project

    def prepare(self) -> None:
        if not open_warehouse(self.project).capabilities.cortex:
            raise RowcallError(_NOT_SNOWFLAKE)

    def check(self) -> list[str]:
        """Compiles each call over no rows, and makes one short call to each function: any model's name compiles."""
        tasks = [tasks_of(enrichment, self.llm)[0] for enrichment in self.project.enrichments.values()]
        trials = {bool(task.target): replace(task, choices=(), max_tokens=TRIAL_TOKENS) for task in tasks}
        try:
            self.prepare()
            with open_warehouse(self.project).read() as db:
                for task in tasks:
                    db.rows(f"select {self._call(task)} {inputs_sql(task.id, [])}")
                for task in trials.values():
                    if db.value(f"select {self._call(task)} from (select {_constant(TRIAL_INPUT)} as input)") is None:
                        return [f"Cortex gave no answer to a trial call. {_ACCESS}"]
        except WarehouseError as error:
            return [f"{error.detail} {_ACCESS}"]
        except RowcallError as error:
            return [error.detail]
        return []

    def ask(self, task: Task, inputs: Mapping[str, str]) -> dict[str, Reply]:
        query = f"select input_key, {self._call(task)} {inputs_sql(task.id, list(inputs))}"
        try:
            with open_warehouse(self.project).read() as db:
                replies = dict(db.rows(query))
        except TransientError as error:
            return dict.fromkeys(inputs, Reply(fault="busy", reason=str(error)))
        except WarehouseError as error:
            # A row's own fault gives NULL, so a statement that fails is never the rows' fault.
            cause = _BEFORE_ANY_CALL.search(error.detail)
            advice = _ACCESS if cause else f"If it ran out of time, lower `batch_size`. {_ACCESS}"
            what = f"Cortex cannot be used ({cause[0]})" if cause else "A statement of Cortex calls failed"
            reason = Message(f"{what}: {error} {advice}", f"{what}: {error.detail} {advice}")
            return dict.fromkeys(inputs, Reply(fault="unusable", reason=reason, was_sent=not cause))
        return {key: _reply(task, replies.get(key)) for key in inputs}

    def _call(self, task: Task) -> str:
        if task.target:
            return f"ai_translate(input, {_constant(task.source or '')}, {_constant(task.target)})"
        instruction = f"{task.instruction}\n\n"
        arguments = {
            "model": _constant(self.llm.model),
            "prompt": f"{_constant(instruction)} || input" if task.instruction else "input",
            "model_parameters": _constant({"temperature": 0, "max_tokens": task.max_tokens}),
            **({"response_format": _constant({"type": "json", "schema": task.schema})} if task.choices else {}),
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
        return Reply(fault="rejected", reason="Cortex gave NULL, as it does for a row that it cannot process")
    if task.target:
        return Reply(result)  # AI_TRANSLATE gives the text alone, and no count of tokens.
    try:
        envelope = json.loads(result)
        envelope = json.loads(envelope) if isinstance(envelope, str) else envelope
        usage = envelope.get("usage") or {}
        structured = envelope.get("structured_output")
        message = structured[0]["raw_message"] if structured else envelope["choices"][0]["messages"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply(fault="rejected", reason="the reply of AI_COMPLETE has no answer where it is documented")
    tokens = usage.get("total_tokens") or 0
    if (usage.get("completion_tokens") or 0) >= task.max_tokens:
        return Reply(tokens=tokens, fault="reply", reason=CUT_OFF)
    return Reply(message if isinstance(message, str) else json.dumps(message) if message else "", tokens)
