"""Prefect's private parts are as `rowcall.prefect_internals` needs them, and no other package uses one."""

import asyncio
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import rowcall
from rowcall.serving.server import pointed_at

RUNNER, TRACKER = "prefect_dbt:PrefectDbtRunner", "prefect_dbt.core._tracker:NodeTaskTracker"
FIRST_PARAMETERS = {
    "prefect:Flow.serialize_parameters": "self parameters",
    "prefect.events.worker:EventsWorker.drain_all": "timeout",
    "prefect.logging.handlers:APILogWorker.drain_all": "timeout",
    "prefect.runner._starter_engine:run_process": "command stream_output task_status task_status_handler",
    "prefect.task_engine:run_task_sync": "task task_run_id task_run parameters wait_for return_type",
    "prefect_dbt.core._invoke:invoke_dbt": "runner args",
    f"{RUNNER}.get_dbt_event_msg": "event",
    f"{RUNNER}._invoke_with_hooks": "self invoke_kwargs args_copy command_label callbacks",
    f"{RUNNER}._call_task": "self task_state",
    f"{TRACKER}.run_task_in_thread": "self node_id task task_run_id parameters context",
    f"{TRACKER}.get_node_dependencies": "self node_id",
    f"{TRACKER}.get_task_result": "self node_id",
    f"{TRACKER}.set_task_result": "self node_id result",
}
CALLS = {
    "prefect.flow_engine": ["flow.serialize_parameters("],
    "prefect.engine": ['if __name__ == "__main__":'],
    "prefect.runner._starter_engine": ["await run_process(", "task_status=", "task_status_handler=", "env=", "cwd="],
    "prefect.server.api.server": ["def create_app("],
    "prefect_dbt.core.runner": ["self._invoke_with_hooks(", "self._call_task(", "task_state.run_task_in_thread("],
}
COLUMNS = {
    "flow_run": {"id", "end_time", "state_type"},
    "log": {"flow_run_id"},
    "artifact": {"flow_run_id"},
    "events": {"occurred"},
    "event_resources": {"occurred"},
}
PRIVATE = re.compile(
    r"\b_sync=|serialize_parameters|drain_all|prefect_dbt"
    r"|(from|import) prefect\w*(\.\w+)*\.(_\w+|server|engine|flow_engine|task_engine|worker|handlers)\b"
    r"|from prefect\S* import .*\b(_\w+|engine)\b"
)


@pytest.mark.parametrize("name", FIRST_PARAMETERS)
def test_a_private_function_takes_what_it_took(name):
    expected = FIRST_PARAMETERS[name].split()
    assert list(inspect.signature(pkgutil.resolve_name(name)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize("module", CALLS)
def test_prefect_still_calls_what_is_replaced(module):
    package, *parts = module.split(".")
    path = Path(pkgutil.resolve_name(package).__file__).parent.joinpath(*parts)
    source = path.with_suffix(".py").read_text()
    assert [text for text in CALLS[module] if text not in source] == []


def test_the_tables_that_are_pruned_have_their_columns_and_take_the_rest_of_a_run_along():
    from prefect.server.database.orm_models import Base

    tables = Base.metadata.tables
    assert {name: columns & set(tables[name].columns.keys()) for name, columns in COLUMNS.items()} == COLUMNS
    for name in ("task_run", "flow_run_state"):
        assert [key.ondelete.lower() for key in tables[name].c.flow_run_id.foreign_keys] == ["cascade"]


def test_a_block_is_loaded_at_once_inside_an_async_flow(prefect_url):
    from prefect.blocks.system import Secret

    from rowcall.prefect_internals.blocks import load_block

    async def load():
        return load_block(Secret, "loaded-at-once")

    with pointed_at(prefect_url):
        Secret(value="word").save("loaded-at-once", overwrite=True)
        assert asyncio.run(load()).get() == "word"


def test_no_other_package_uses_a_private_part():
    source = Path(rowcall.__file__).parent
    using = {path.relative_to(source).parts[0] for path in source.rglob("*.py") if PRIVATE.search(path.read_text())}
    assert using == {"prefect_internals"}
