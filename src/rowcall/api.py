"""All that a project's `flows/` and `deployments/` may import from Rowcall. docs/flows.md describes each name."""

from rowcall.config.read import read_project
from rowcall.core.errors import Report
from rowcall.orchestration.boundary import flow
from rowcall.orchestration.flows import run_subflow
from rowcall.orchestration.steps import (
    announce,
    build,
    choose_target,
    enrich_rows,
    load_source,
    raise_alerts,
    request_drift_check,
    require_success,
    trim_ledger,
    verify_sources,
    write_lakehouse,
)
from rowcall.sources.kinds import load_flows

__all__ = [
    "Report",
    "announce",
    "build",
    "choose_target",
    "enrich_rows",
    "flow",
    "load_flows",
    "load_source",
    "raise_alerts",
    "read_project",
    "request_drift_check",
    "require_success",
    "run_subflow",
    "trim_ledger",
    "verify_sources",
    "write_lakehouse",
]
