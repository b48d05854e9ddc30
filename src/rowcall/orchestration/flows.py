"""Runs the project's own flows, from `flows/`, in this process."""

import importlib.util
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from rowcall.config.project import Project
from rowcall.core.errors import Incomplete, Message, Report, RowcallError, SettingsError
from rowcall.scaffold.record import content_hash
from rowcall.scaffold.template import template_root


@dataclass(frozen=True)
class _Failures:
    failures: tuple[str, ...]


def run_flow(project: Project, name: str, /, **parameters: object) -> Any:
    """The flow's report, also when the run failed for something that the report names."""
    own = project.root / "flows" / f"{name}.py"
    flow = _flow_in(own if own.is_file() else template_root() / "flows" / own.name)
    if unknown := parameters.keys() - flow.parameters.properties.keys():
        raise SettingsError(f"{own} takes no `{min(unknown)}`. `rowcall upgrade` shows what this release's flow takes.")
    try:
        return flow(target=project.target, **parameters)
    except Incomplete as incomplete:
        if incomplete.report is None:
            raise
        return incomplete.report


def is_edited(project: Project, name: str) -> bool:
    """Whether the project's flow differs from this release's."""
    own = project.root / "flows" / f"{name}.py"
    original = template_root() / "flows" / own.name
    return own.is_file() and not (original.is_file() and content_hash(own) == content_hash(original))


def run_subflow(project: Project, name: str, /, **parameters: object) -> Report:
    """Runs `flows/<name>.py` on the project's target. If it fails, the report says why, and the caller goes on."""
    try:
        return cast(Report, run_flow(project, name, **parameters) or _Failures(()))
    except RowcallError as error:
        return _Failures((Message.of(error),))


@cache
def _flow_in(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"rowcall_flows_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "rowcall":
            raise
        message = f"flows/{path.name} was written for another release of Rowcall: run `rowcall upgrade`."
        raise SettingsError(message) from None
    return getattr(module, path.stem)
