"""All that a project's `flows/` and `deployments/` may import from Rowcall. docs/flows.md describes each name."""

from rowcall.core.errors import Report
from rowcall.orchestration.boundary import flow
from rowcall.orchestration.flows import run_subflow
from rowcall.orchestration.queries import diff, history, plan, status, trace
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
from rowcall.orchestration.workers import read_project
from rowcall.sources.kinds import load_flows

__all__ = [
    "Report",
    "announce",
    "build",
    "choose_target",
    "diff",
    "enrich_rows",
    "flow",
    "history",
    "load_flows",
    "load_source",
    "plan",
    "raise_alerts",
    "read_project",
    "request_drift_check",
    "require_success",
    "run_subflow",
    "status",
    "trace",
    "trim_ledger",
    "verify_sources",
    "write_lakehouse",
]
