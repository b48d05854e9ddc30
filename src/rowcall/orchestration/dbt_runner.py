"""Runs a layer through prefect-dbt, which shows each dbt node as a task.

It overrides parts of prefect-dbt that are not public, so pyproject.toml holds that to one minor version.
"""

import logging
import threading
import time
from contextvars import copy_context
from functools import partial
from typing import Any

from dbt.cli.main import dbtRunner
from prefect.task_engine import run_task_sync
from prefect_dbt import PrefectDbtRunner, PrefectDbtSettings
from prefect_dbt.core._invoke import invoke_dbt

from rowcall.transform.dbt_project import dbt_error
from rowcall.transform.layer import Layer, Outcomes, outcomes_of
from rowcall.warehouse.redact import without_values

_TASK_SECONDS = 10


class _Runner(PrefectDbtRunner):  # type: ignore[misc]
    def __init__(self, layer: Layer) -> None:
        dbt = layer.dbt
        places = {"project_dir": dbt.folder, "profiles_dir": dbt.work_dir, "target_path": dbt.target_dir}
        super().__init__(dbt.manifest, PrefectDbtSettings(**places, log_level="warn"), raise_on_failure=False)
        self._layer = layer
        self._flow_context = copy_context()
        self._threads: list[threading.Thread] = []

    @staticmethod
    def get_dbt_event_msg(event: Any) -> str:
        """A warehouse's error can quote a row, and rows stay out of Prefect's logs."""
        return without_values(event.info.msg)

    def _invoke_with_hooks(self, _options: object, _arguments: object, _label: str, callbacks: list[Any]) -> Any:
        """prefect-dbt would have dbt parse the project again for each layer."""
        runner = dbtRunner(self.manifest, callbacks)
        return invoke_dbt(runner, [*self._layer.arguments, *self._layer.dbt.flags]), {}

    def _call_task(self, task_state: Any, *arguments: Any) -> None:
        task_state.run_task_in_thread = partial(self._start_task, task_state)
        super()._call_task(task_state, *arguments)

    def _start_task(self, tracker: Any, node: str, task: Any, *, context: object, **options: Any) -> None:
        """prefect-dbt would rebuild the flow's context for each node, which costs more than most nodes do."""

        def run() -> None:
            parents = list(filter(None, map(tracker.get_task_result, tracker.get_node_dependencies(node))))
            tracker.set_task_result(node, run_task_sync(task, wait_for=parents, return_type="state", **options))

        self._threads.append(threading.Thread(target=self._flow_context.copy().run, args=(run,), daemon=True))
        self._threads[-1].start()

    def finish_tasks(self) -> None:
        """Or the last ones would show as running for ever."""
        deadline = time.monotonic() + _TASK_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))


def run_layer_as_tasks(layer: Layer) -> Outcomes:
    """Prefect's log gets dbt's warnings and errors; the tasks tell the rest, and dbt's own log file has all."""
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
    return outcomes_of(result.result)
