"""Runs the project's own flows, from `flows/`, in this process."""

import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any

from rowcall.config.project import Project
from rowcall.orchestration.outcome import Incomplete
from rowcall.template import template_root

LOAD_FLOWS = {"s3": "load_s3", "azure": "load_azure", "folder": "load_folder", "postgres": "sync_postgres"}


def run_flow(project: Project, name: str, /, **parameters: object) -> Any:
    """The flow's report, also when the run failed for something that the report names."""
    own = project.root / "flows" / f"{name}.py"
    flow = _flow_in(own if own.is_file() else template_root() / "flows" / own.name)
    try:
        return flow(target=project.target, **parameters)
    except Incomplete as incomplete:
        return incomplete.report


@cache
def _flow_in(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"rowcall_flows_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, path.stem)
