"""Snowflake Cortex: one statement for each batch, over the inputs that the batch has entered in the cache."""

import json
import re
from collections.abc import Mapping

from sqlglot import exp

from rowcall.config.enrich import LlmSettings
from rowcall.config.project import Project
from rowcall.enrich.providers.interface import CUT_OFF, Provider, Reply
from rowcall.enrich.task import Task, tasks_of
from rowcall.errors import PassingError, RowcallError
from rowcall.warehouse import open_warehouse
from rowcall.warehouse.interface import WarehouseError

_NOT_SNOWFLAKE = "The provider cortex runs inside Snowflake. Give this target another provider: openai or local."
_ACCESS = "Check `model`, and that the role has USE AI FUNCTIONS and the database role SNOWFLAKE.CORTEX_USER."
_BEFORE_ANY_CALL = re.compile(
    r"compilation error|unknown model|unavailable in your region|insufficient privileges", re.IGNORECASE
)


class CortexProvider(Provider):
    batch_size = 100

    def __init__(self, llm: LlmSettings, project: Project) -> None:
        self.llm, self.project = llm, project

    def prepare(self) -> None:
        if self.project.warehouse.type != "snowflake":
            raise RowcallError(_NOT_SNOWFLAKE)

    def check(self) -> list[str]:
        """Compiles each call over no rows, which tests the role's access."""
        try:
            self.prepare()
            with open_warehouse(self.project).read() as db:
                for enrichment in self.project.enrichments.values():
                    db.rows(f"select {self._call(tasks_of(enrichment, self.llm)[0])} from rowcall.answers where false")
        except WarehouseError as error:
            return [f"{error} {_ACCESS}"]
        except RowcallError as error:
            return [str(error)]
        return []

    def ask(self, task: Task, inputs: Mapping[str, str]) -> dict[str, Reply]:
        query = (
            f"select input_key, {self._call(task)} from rowcall.answers"
            f" where task = {_constant(task.id)} and input_key in ({', '.join(map(_constant, inputs))})"
        )
        try:
            with open_warehouse(self.project).read() as db:
                replies = dict(db.rows(query))
        except PassingError as error:
            return dict.fromkeys(inputs, Reply(fault="busy", reason=str(error)))
        except WarehouseError as error:
            if cause := _BEFORE_ANY_CALL.search(error.detail):
                reason = f"Cortex cannot be used ({cause[0]}): {error} {_ACCESS}"
                return dict.fromkeys(inputs, Reply(fault="unusable", reason=reason, was_sent=False))
            return dict.fromkeys(inputs, Reply(fault="rejected", reason=error.detail))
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
