"""Makes several invocations of dbt one run, whose `on-run-start` and `on-run-end` hooks fire once."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any, Literal
from unittest.mock import patch

from rowcall.core.errors import RowcallError
from rowcall.core.garbage_collection import preload
from rowcall.core.redact import with_detail
from rowcall.dbt_project.layer import NodeResult
from rowcall.dbt_project.project import DbtProject

When = Literal["on-run-start", "on-run-end"]


@contextmanager
def as_one_run() -> Iterator[None]:
    """Every invocation in the block has the same `invocation_id` and `run_started_at`."""
    preload("dbt.cli.main")
    from dbt import tracking
    from dbt_common.invocation import reset_invocation_id

    reset_invocation_id()
    started_at, start = datetime.now(UTC), tracking.User.__init__

    def start_user(user: Any, *arguments: Any) -> None:
        start(user, *arguments)
        user.run_started_at = started_at

    with patch("dbt.cli.requires.reset_invocation_id"), patch.object(tracking.User, "__init__", start_user):
        yield


@contextmanager
def without_run_hooks(dbt: DbtProject) -> Iterator[None]:
    with ExitStack() as stack:
        for hook in (*_hooks(dbt, "on-run-start"), *_hooks(dbt, "on-run-end")):
            stack.enter_context(patch.object(hook, "tags", []))
        yield


def hook_ids(dbt: DbtProject, when: When) -> list[str]:
    return [hook.unique_id for hook in _hooks(dbt, when)]


def fire_hooks(dbt: DbtProject, when: When, selected: Sequence[str], results: Iterable[NodeResult] = ()) -> None:
    """Runs the hooks and nothing else. `selected` are the ids of the run's nodes."""
    from dbt.adapters.factory import get_adapter
    from dbt.artifacts.resources.types import RunHookType
    from dbt.selected_resources import set_selected_resources
    from dbt.task.build import BuildTask

    def run(task: Any) -> Any:
        adapter, task.started_at = get_adapter(task.config), time.time()
        set_selected_resources(set(selected))
        try:
            if when == "on-run-end":
                task.after_run(adapter, [result.of_dbt for result in results if result.of_dbt])
            else:
                with adapter.connection_named("master"):
                    task.safe_run_hooks(adapter, RunHookType.Start, {})
        finally:
            adapter.cleanup_connections()
        return task.get_result(task.node_results, 0.0, datetime.now(UTC).replace(tzinfo=None))

    with patch.object(BuildTask, "run", run):
        result = dbt.invoke(["build"], dbt.manifest)
    for item in result.results:
        if str(item.status) == "error":
            raise RowcallError(with_detail(str(item.message), f"A dbt hook ({when}) failed: "))


def _hooks(dbt: DbtProject, when: When) -> list[Any]:
    return [node for node in dbt.manifest.nodes.values() if node.resource_type == "operation" and when in node.tags]
