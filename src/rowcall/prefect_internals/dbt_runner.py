"""Runs a layer through prefect-dbt, which shows each dbt node as a task."""

import logging
import re
import threading
import time
from contextvars import copy_context
from functools import partial
from importlib.metadata import version
from typing import Any
from uuid import UUID

from prefect import get_run_logger
from prefect.context import get_run_context
from prefect.task_engine import run_task_sync
from prefect_dbt import PrefectDbtRunner, PrefectDbtSettings
from prefect_dbt.core._invoke import invoke_dbt
from prefect_dbt.core._tracker import NodeTaskTracker

from rowcall.core.errors import RowcallError
from rowcall.core.redact import HIDDEN
from rowcall.dbt_project.layer import Layer, NodeResults, results_of
from rowcall.dbt_project.project import dbt_error, new_runner

_OVERRIDDEN = [
    *((PrefectDbtRunner, name) for name in ("get_dbt_event_msg", "_invoke_with_hooks", "_call_task")),
    (NodeTaskTracker, "run_task_in_thread"),
]
_TASK_SECONDS = 10
_RESULT_EVENTS = re.compile(r"Log\w+Result|RunResult|LogSkipBecauseError")
"""`log_results` says what these would."""


class _Runner(PrefectDbtRunner):  # type: ignore[misc]
    def __init__(self, layer: Layer) -> None:
        dbt = layer.dbt
        places = {"project_dir": dbt.folder, "profiles_dir": dbt.work_dir, "target_path": dbt.target_dir}
        settings = PrefectDbtSettings(**places, log_level="warn")
        client = get_run_context().client
        # Its assets would be the working copies, also of a model that is then held back.
        super().__init__(dbt.manifest, settings, raise_on_failure=False, client=client, disable_assets=True)
        self._layer = layer
        self._flow_context = copy_context()
        self._threads: list[threading.Thread] = []
        self._task_runs: dict[str, UUID] = {}

    @staticmethod
    def get_dbt_event_msg(event: Any) -> str:
        """Any of dbt's texts can quote a row. The name of its kind cannot."""
        return f"dbt: {event.info.name} {HIDDEN}"

    def _invoke_with_hooks(self, _options: object, _arguments: object, _label: str, callbacks: list[Any]) -> Any:
        """prefect-dbt would have dbt parse the project again for each layer."""

        def tell_prefect(event: Any) -> None:
            for callback in callbacks if not _RESULT_EVENTS.match(event.info.name) else ():
                callback(event)

        runner = new_runner(self.manifest, tell_prefect)
        with self._layer.dbt.running():
            return invoke_dbt(runner, [*self._layer.arguments, *self._layer.dbt.flags]), {}

    def _call_task(self, task_state: Any, *arguments: Any) -> None:
        task_state.run_task_in_thread = partial(self._start_task, task_state)
        super()._call_task(task_state, *arguments)

    def _start_task(self, tracker: Any, node: str, task: Any, *, context: object, **options: Any) -> None:
        """prefect-dbt would rebuild the flow's context for each node, which costs more than most nodes do."""

        def run() -> None:
            parents = list(filter(None, map(tracker.get_task_result, tracker.get_node_dependencies(node))))
            tracker.set_task_result(node, run_task_sync(task, wait_for=parents, return_type="state", **options))

        self._task_runs[node] = options["task_run_id"]
        self._threads.append(threading.Thread(target=self._flow_context.copy().run, args=(run,), daemon=True))
        self._threads[-1].start()

    def finish_tasks(self) -> None:
        """Waits for the tasks, or the last ones would show as running for ever."""
        deadline = time.monotonic() + _TASK_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def log_results(self, results: NodeResults) -> None:
        """Writes the safe message of each node that failed or warned to its task's log."""
        for node, result in results.items():
            if result.message:
                task = {"task_run_id": str(self._task_runs[node])} if node in self._task_runs else {}
                level = logging.ERROR if result.status == "failed" else logging.WARNING
                get_run_logger().log(level, "%s: %s", node, result.message, extra=task)


def _require_overridden_methods() -> None:
    """An override of a method that has gone would never be called, and dbt's own texts would reach Prefect."""
    if missing := [name for owner, name in _OVERRIDDEN if not hasattr(owner, name)]:
        raise RowcallError(
            f"prefect-dbt {version('prefect-dbt')} has no {', '.join(missing)}, which Rowcall relies on. "
            "Install the version that Rowcall asks for."
        )


def run_layer_as_tasks(layer: Layer) -> NodeResults:
    """Prefect's log gets what is safe of dbt's warnings and errors; the tasks tell the rest."""
    _require_overridden_methods()
    flow_log = logging.getLogger("prefect.flow_runs")
    runner, level = _Runner(layer), flow_log.level
    try:
        result = runner.invoke(["build"])
    except ValueError as error:
        # Its message begins with the command.
        raise dbt_error("build", ValueError(str(error).partition("': ")[2] or error)) from None
    finally:
        runner.finish_tasks()
        flow_log.setLevel(level)  # prefect-dbt sets it to dbt's.
    results = results_of(result.result)
    runner.log_results(results)
    return results
