"""What served flow runs find imported. Nothing here may start a thread or open a connection: a fork would lack it."""

import gc
from importlib import import_module

from rowcall.collector import collect_less_often

collect_less_often()
for _module in (
    "prefect.flow_engine",
    "prefect.task_engine",
    "rowcall.audit.model",
    "rowcall.events.announce",
    "rowcall.orchestration.dbt_runner",
    "rowcall.orchestration.warm_start",
    "rowcall.orchestration.tasks",
    "rowcall.transform.build",
    "dbt.task.build",
    "dbt.adapters.duckdb",
):
    import_module(_module)
gc.freeze()  # Or each fork would copy the memory that its collector walks.
