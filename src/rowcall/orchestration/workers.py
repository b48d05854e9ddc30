"""Refuses a run on a worker that would throw away what the run writes."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.context import FlowRunContext

from rowcall.config import read
from rowcall.config.project import Project
from rowcall.core.errors import SettingsError

_FETCHES_CODE = re.compile(r"\.(git_clone|pull_from_\w+|pull_with_block)$")


def read_project(target: str | None = None, start: Path | None = None) -> Project:
    """Reads rowcall.yml. In a worker's run, it also checks that the target's files will outlast the run."""
    project, context = read.read_project(target, start), FlowRunContext.get()
    run = context and context.flow_run
    if run and run.deployment_id and run.work_pool_name and (files := _files(project)):
        is_fetched, has_own_container = _infrastructure(run.deployment_id, run.work_pool_name)
        if is_fetched or any(map(_is_workspace, project.root.parents)):
            refuse_files_in_clone(project)
        for what, path in files.items():
            if has_own_container and not _is_on_volume(project.root / path):
                raise _thrown_away(project, what, path, "in the run's own container, on no volume")
    return project


def fetches_code(pull_steps: Iterable[Mapping[str, object]] | None) -> bool:
    return any(_FETCHES_CODE.search(name) for step in pull_steps or () for name in step or ())


def refuse_files_in_clone(project: Project) -> None:
    """Raises if the target keeps data in the project's folder, of which each run gets a new copy."""
    for what, path in _files(project).items():
        if not path.is_absolute() or path.resolve().is_relative_to(project.root):
            raise _thrown_away(project, what, path, "in the copy of the project that a worker fetches for each run")
    if project.warehouse.file and not project.has_rowcall_layout:
        raise SettingsError(
            "An adopted project keeps the lock of its DuckDB warehouse in its own folder, so runs that each fetch a "
            "copy of it could write at once. Take the `pull` step out of prefect.yaml, or deploy a Snowflake target."
        )


def _files(project: Project) -> dict[str, Path]:
    """The places on disk where the target keeps data, as rowcall.yml gives them."""
    files = {"DuckDB warehouse": project.warehouse.file} if project.warehouse.file else {}
    if project.lakehouse and (url := project.lakehouse.url) and "://" not in url:
        files["lakehouse"] = Path(url).expanduser()
    return files


@cache
def _infrastructure(deployment_id: UUID, work_pool: str) -> tuple[bool, bool]:
    """Says whether each run fetches the project anew, and whether it gets a container of its own."""
    with get_client(sync_client=True) as client:
        deployment, pool = client.read_deployment(deployment_id), client.read_work_pool(work_pool)
    return bool(deployment.storage_document_id) or fetches_code(deployment.pull_steps), pool.type != "process"


def _is_workspace(folder: Path) -> bool:
    """Whether it is the folder that a process worker makes for one run, into which a user's own step may clone."""
    return folder.parent == Path(tempfile.gettempdir()).resolve() and bool(re.fullmatch(r"tmp\w+prefect", folder.name))


def _is_on_volume(path: Path) -> bool:
    path = path.resolve()
    return any(os.path.ismount(place) for place in (path, *path.parents[:-1]))


def _thrown_away(project: Project, what: str, path: Path, where: str) -> SettingsError:
    instead = "a bucket as its url" if what == "lakehouse" else "a Snowflake target (ROWCALL_TARGET, when you deploy)"
    return SettingsError(
        f"The {what} of the target {project.target}, {path}, lies {where}, and would be thrown away with it. "
        f"Use {instead}, or an absolute path on a disk that all runs share."
    )
