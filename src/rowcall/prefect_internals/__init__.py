"""The only package that uses the parts of Prefect and prefect-dbt that are not public.

pyproject.toml holds both to one minor version, and tests/prefect_internals fails if one of these changes:

- Here and in `blocks`: the keyword `_sync`, `Flow.serialize_parameters`, and the workers that send logs and events.
- `dbt_runner`: four methods that it overrides, the tracker of tasks, `invoke_dbt` and `run_task_sync`.
- `server`: the server's `create_app`, and its tables of runs, logs, artifacts and events.
- `warm_start`: the function with which the runner starts a process, and `prefect.engine` as a script.
"""

from collections.abc import Callable
from typing import Any


def call_now(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """Calls a function of Prefect that would otherwise return a coroutine when a user's flow is async."""
    return function(*arguments, **keywords, _sync=True)


def store_parameters_as(flow: Any, serialize: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Has Prefect store what `serialize` makes of a run's parameters."""
    flow.serialize_parameters = serialize


def store_plain_parameters_as_they_are(flow: Any) -> None:
    """Prefect would import FastAPI to serialize them, which takes as long as a small load."""
    usual = flow.serialize_parameters

    def serialize(parameters: dict[str, Any]) -> Any:
        if parameters.get("vars"):  # dbt's variables can hold a secret.
            parameters = parameters | {"vars": "(hidden)"}
        is_plain = all(type(value) in (str, bool, type(None)) for value in parameters.values())
        return dict(parameters) if is_plain else usual(parameters)

    store_parameters_as(flow, serialize)


def send_logs_and_events() -> None:
    """Waits for the threads that send them."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)
