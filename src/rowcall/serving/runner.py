"""The process behind `rowcall serve` that runs the deployments of prefect.yaml, in the place of a work pool."""

import asyncio
from pathlib import Path
from typing import Any

from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentTriggerTypes
from prefect.runner import Runner
from pydantic import TypeAdapter

from rowcall.config.project import Project
from rowcall.config.read import read_project
from rowcall.orchestration.deployments import read_definitions
from rowcall.prefect_internals.warm_start import use_warm_starts
from rowcall.sources.kinds import open_sources

_RUNS_AT_ONCE = 8  # The transform, the enrichment and the lakehouse can each take two, of which one only waits.


def read_deployments(project: Project) -> list[RunnerDeployment]:
    """Their names differ from those of `prefect deploy`, so that serving never takes over a work pool's."""
    document = read_definitions(project)[0]
    return [
        RunnerDeployment.from_entrypoint(
            spec["entrypoint"],
            name=f"{spec['name']}-served",
            description=spec.get("description"),
            tags=spec.get("tags"),
            parameters=spec.get("parameters"),
            concurrency_limit=spec.get("concurrency_limit"),
            schedules=list(map(_schedule, spec.get("schedules") or [])),
            triggers=[TypeAdapter(DeploymentTriggerTypes).validate_python(t) for t in spec.get("triggers") or []],
        )
        for spec in document["deployments"]
    ]


def _schedule(spec: dict[str, Any]) -> DeploymentScheduleCreate:
    beside = {key: spec.pop(key) for key in ("active", "slug", "parameters") if key in spec}
    return DeploymentScheduleCreate.model_validate({"schedule": spec, **beside})


async def _serve(project: Project, ready: Path, poll_seconds: float) -> None:
    runner = Runner(f"rowcall-{project.target}", query_seconds=poll_seconds, prefetch_seconds=0, limit=_RUNS_AT_ONCE)
    for spec, deployment in zip(read_definitions(project)[0]["deployments"], read_deployments(project), strict=True):
        if spec.get("schedules") == []:  # The runner would leave those of an earlier start.
            await deployment.aapply(schedules=[])
        await runner.aadd_deployment(deployment)
    ready.touch()
    await runner.start()


def slow_imports(project: Project) -> list[str]:
    """The modules that this project's runs need beside those that all do, such as a cloud's SDK."""
    sources = (source for source in open_sources(project).values() if source.settings.is_on)
    of_warehouse = [f"rowcall.warehouse.{project.warehouse.type}", f"dbt.adapters.{project.warehouse.type}"]
    return [*of_warehouse, *(module for source in sources for module in source.slow_imports)]


def main(target: str, ready: str, poll_seconds: str) -> None:
    """`ready` is a file to make once the deployments are registered."""
    project = read_project(target)
    use_warm_starts(*slow_imports(project), "rowcall.serving.preloaded")
    asyncio.run(_serve(project, Path(ready), float(poll_seconds)))
