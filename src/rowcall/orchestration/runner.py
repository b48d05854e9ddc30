"""The process behind `rowcall serve` that runs the deployments of prefect.yaml, in the place of a work pool."""

import asyncio
import sys
from pathlib import Path
from typing import Any

import yaml
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentTriggerTypes
from prefect.runner import Runner
from pydantic import TypeAdapter

_TARGET = "{{ project.target }}"
_RUNS_AT_ONCE = 4


def read_deployments(path: Path, target: str) -> list[RunnerDeployment]:
    """Their names differ from those of `prefect deploy`, so that serving never takes over a work pool's."""
    document = yaml.safe_load(path.read_text(encoding="utf-8").replace(_TARGET, target))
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


async def _serve(path: Path, target: str, ready: Path) -> None:
    runner = Runner(f"rowcall-{target}", query_seconds=0.25, prefetch_seconds=0, limit=_RUNS_AT_ONCE)
    for deployment in read_deployments(path, target):
        await runner.aadd_deployment(deployment)
    ready.touch()
    await runner.start()


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
