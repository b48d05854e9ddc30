"""What served flow runs find imported. Nothing here may start a thread or open a connection: a fork would lack it."""

import gc
from importlib import import_module

from rowcall.core.garbage_collection import reduce_gc

reduce_gc()
for _module in (
    "prefect.flow_engine",
    "prefect.task_engine",
    "rowcall.api",
    "rowcall.audit.model",
    "rowcall.enrich.run",
    "rowcall.operations.status",
    "rowcall.prefect_internals.dbt_runner",
    "rowcall.prefect_internals.warm_start",
    "rowcall.sources.files.load",
    "rowcall.transform.build",
    "rowcall.transform.run",
    "dbt.task.build",
    "dbt.adapters.duckdb",
):
    import_module(_module)
gc.freeze()  # Or each fork would copy the memory that its collector walks.
