"""Runs a layer through prefect-dbt, which shows each dbt node as a task.

It overrides parts of prefect-dbt that are not public, so pyproject.toml holds that to one minor version.
"""

import logging
import threading
import time
from contextvars import copy_context
from functools import partial
from typing import Any

from prefect.task_engine import run_task_sync
from prefect_dbt import PrefectDbtRunner, PrefectDbtSettings

from rowcall.transform.dbt_project import dbt_error
from rowcall.transform.layer import Layer, Outcomes, outcomes_of
from rowcall.warehouse.redact import without_values

_TASK_SECONDS = 10


class _Runner(PrefectDbtRunner):  # type: ignore[misc]
    def __init__(self, settings: PrefectDbtSettings) -> None:
        super().__init__(settings=settings, raise_on_failure=False)
        self._flow_context = copy_context()
        self._threads: list[threading.Thread] = []

    @staticmethod
    def get_dbt_event_msg(event: Any) -> str:
        """A warehouse's error can quote a row, and rows stay out of Prefect's logs."""
        return without_values(event.info.msg)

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
    dbt, flow_log = layer.dbt, logging.getLogger("prefect.flow_runs")
    places = {"project_dir": dbt.folder, "profiles_dir": dbt.work_dir, "target_path": dbt.target_dir}
    runner, level = _Runner(PrefectDbtSettings(**places, log_level="warn")), flow_log.level
    try:
        arguments = [*layer.arguments, "--log-path", str(dbt.work_dir / "logs"), "--no-use-colors"]
        result = runner.invoke(arguments, log_level_file="info")
    except ValueError as error:
        # Its message begins with the whole command line.
        raise dbt_error("build", ValueError(str(error).partition("': ")[2] or error)) from None
    finally:
        runner.finish_tasks()
        flow_log.setLevel(level)  # prefect-dbt sets it to dbt's.
    return outcomes_of(result.result)
