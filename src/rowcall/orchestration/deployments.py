"""Chooses the deployments of prefect.yaml that a project uses, and hands them to a work pool."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from rowcall.config.files import BUCKET_KINDS
from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.orchestration.workers import fetches_code, refuse_files_in_clone
from rowcall.sources.kinds import load_flows, open_sources

CLEAR_SCHEDULES = {"PREFECT_DEPLOYMENTS_CLEAR_SCHEDULES_ON_EMPTY": "true"}
"""Otherwise Prefect would keep the schedule of a `poll_every` that was taken out."""
_TARGET = "{{ project.target }}"
_LOAD_FLOWS = ("load_folder", "sync_postgres", "load_python", *(f"load_{kind}" for kind in BUCKET_KINDS.values()))


def read_definitions(project: Project) -> tuple[dict[str, Any], list[str]]:
    """Gives prefect.yaml for the project's target with only the deployments that it uses, and the flows left out."""
    path = project.root / "prefect.yaml"
    if not path.is_file():
        raise SettingsError(f"There is no {path}. `rowcall init` makes one.")
    try:
        document = yaml.safe_load(path.read_text(encoding="utf-8").replace(_TARGET, project.target))
    except yaml.YAMLError as error:  # Its message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise SettingsError(f"{path} is not valid YAML{f', at line {mark.line + 1}' if mark else ''}.") from None
    specs = document.get("deployments") if isinstance(document, dict) else None
    if not (specs and isinstance(specs, list) and all(isinstance(s, dict) and s.get("entrypoint") for s in specs)):
        raise SettingsError(f"{path} needs a list of `deployments`, each with an `entrypoint`.")
    used = [spec for spec in specs if _is_used(project, spec)]
    left_out = [_flow_of(spec) for spec in specs if spec not in used]
    return document | {"deployments": [_with_schedules(project, spec) for spec in used]}, left_out


def _with_schedules(project: Project, spec: dict[str, Any]) -> dict[str, Any]:
    """Adds a schedule for each source of the flow that asks for one."""
    schedules = [
        {"slug": f"poll-{name.replace('_', '-')}", "interval": every.total_seconds(), "parameters": {"source": name}}
        for name, source in open_sources(project).items()
        if source.flow == _flow_of(spec) and (every := source.scheduled_every)
    ]
    return spec | {"schedules": [*(spec.get("schedules") or ()), *schedules]} if schedules else spec


def _flow_of(spec: Mapping[str, Any]) -> str:
    """The name of its file in `flows/`, or the empty text for a flow that lies elsewhere."""
    file = PurePosixPath(str(spec["entrypoint"]).partition(":")[0])
    return file.stem if file.parent == PurePosixPath("flows") else ""


def _is_used(project: Project, spec: Mapping[str, Any]) -> bool:
    """A flow of the user's own always is."""
    flow, sources = _flow_of(spec), open_sources(project).values()
    if flow in _LOAD_FLOWS:
        return flow in load_flows(project).values()
    names_sources = bool((spec.get("parameters") or {}).get("sources"))
    return {
        "enrich": bool(project.enrichments),
        "lakehouse": bool(project.lakehouse),
        "verify": names_sources or any(source.is_verified_daily and source.settings.is_on for source in sources),
    }.get(flow, True)


def deploy(project: Project) -> tuple[list[str], list[str]]:
    """Runs `prefect deploy` for the deployments that the project uses. Gives their flows, and those left out."""
    document, left_out = read_definitions(project)
    specs = document["deployments"]
    if any(fetches_code(spec.get("pull", document.get("pull"))) for spec in specs):
        refuse_files_in_clone(project)
    with TemporaryDirectory(prefix="rowcall-") as folder:
        file = Path(folder, "prefect.yaml")
        file.write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(file)]
        environment = os.environ | CLEAR_SCHEDULES | {"ROWCALL_TARGET": project.target}
        if subprocess.run(command, cwd=project.root, env=environment, check=False).returncode:
            raise RowcallError("`prefect deploy` has failed, as it says above.")
    return [_flow_of(spec) or spec["entrypoint"] for spec in specs], left_out
