"""What served flow runs find imported. Nothing here may leave a thread or a connection: a fork would lack it."""

import gc
from contextlib import suppress
from importlib import import_module

from rowcall.core.errors import RowcallError
from rowcall.core.garbage_collection import reduce_gc
from rowcall.dbt_project.warm_up import warm_up_dbt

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
    "rowcall.transform.build",
    "rowcall.transform.run",
    "dbt.task.build",
):
    import_module(_module)
with suppress(RowcallError, OSError):  # It only saves time.
    warm_up_dbt()
gc.collect()
gc.freeze()  # Or each fork would copy the memory that its collector walks.
