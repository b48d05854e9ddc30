"""Which deployments a project gets, and on which workers its files would be lost."""

from pathlib import Path
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest

from rowcall.core.errors import SettingsError
from rowcall.orchestration import workers
from rowcall.orchestration.deployments import deploy, read_definitions
from rowcall.serving.server import pointed_at
from tests.support.served import TABLE

CLONE = [{"prefect.deployments.steps.git_clone": {"repository": "file:///project.git"}}]
IN_PLACE = [{"prefect.deployments.steps.set_working_directory": {"directory": "/project"}}]
SNOWFLAKE = {"type": "snowflake", "database": "D"}
ELSEWHERE = {"type": "duckdb", "path": "/data/warehouse.duckdb"}


def flows(project):
    return {spec["entrypoint"].partition(":")[2] for spec in read_definitions(project.settings)[0]["deployments"]}


def test_only_the_deployments_that_a_project_uses_are_made(project):
    assert flows(project) == {"transform", "sweep"}
    project.configure(sources={"a": {"url": "s3://b/in", "tables": TABLE}, "off": {"url": ""}, "x": {"external": True}})
    assert flows(project) == {"transform", "sweep", "load_s3"}
    project.configure(
        targets={"local": {"warehouse": {"type": "duckdb"}, "lakehouse": {"url": "lake"}}},
        sources={"db": {"url": "postgresql://localhost/db"}, "disk": {"url": "landing", "tables": TABLE}},
        enrichments={"mood": {"input": "notes", "complete": {"prompt": "{note}"}}},
    )
    with (project.root / "prefect.yaml").open("a") as file:
        file.write("  - {name: ours, entrypoint: 'reports/load_s3.py:ours'}\n")
    used = {"transform", "sweep", "sync_postgres", "verify", "load_folder", "enrich", "lakehouse", "ours"}
    assert flows(project) == used


def test_each_python_source_that_asks_for_a_schedule_gets_one(project):
    sources = {
        "my_crm": {"python": "a.py", "poll_every": "15m"},
        "b": {"python": "b.py"},
        "c": {"python": "", "poll_every": "1m"},
    }
    project.configure(sources=sources)
    [spec] = (each for each in read_definitions(project.settings)[0]["deployments"] if "python" in each["entrypoint"])
    assert spec["schedules"] == [{"slug": "poll-my-crm", "interval": 900, "parameters": {"source": "my_crm"}}]


@pytest.mark.parametrize("text", ["", "deployments: [{name: x}]", "pull: [token: hunter2"])
def test_a_broken_prefect_yaml_is_named_and_not_quoted(project, text):
    project.write("prefect.yaml", text)
    with pytest.raises(SettingsError, match=r"prefect\.yaml") as raised:
        flows(project)
    assert "hunter2" not in raised.value.detail


def test_a_warehouse_in_the_clone_is_not_deployed(project):
    with (project.root / "prefect.yaml").open("a") as file:
        file.write(f"pull: {CLONE}\n")
    with pytest.raises(SettingsError, match=r"\.rowcall/warehouse.duckdb, lies in the copy .* thrown away"):
        deploy(project.settings)


@pytest.mark.parametrize(
    ("pull", "pool", "target", "refusal"),
    [
        (CLONE, "process", {"warehouse": {"type": "duckdb"}}, "DuckDB warehouse .* thrown away"),
        (CLONE, "process", {"warehouse": {"type": "duckdb", "path": "../beside.duckdb"}}, "thrown away"),
        (CLONE, "process", {"warehouse": SNOWFLAKE, "lakehouse": {"url": "lake"}}, "lakehouse .* thrown away"),
        (CLONE, "process", {"warehouse": SNOWFLAKE, "lakehouse": {"url": "s3://b/lake"}}, None),
        (CLONE, "process", {"warehouse": ELSEWHERE}, None),
        (IN_PLACE, "process", {"warehouse": {"type": "duckdb"}}, None),
        (IN_PLACE, "kubernetes", {"warehouse": {"type": "duckdb"}}, "on no volume"),
        (IN_PLACE, "kubernetes", {"warehouse": ELSEWHERE}, None),
    ],
)
def test_a_run_refuses_files_that_its_worker_would_throw_away(
    project, prefect, prefect_url, monkeypatch, pull, pool, target, refusal
):
    name = uuid4().hex
    prefect.post("/work_pools/", json={"name": name, "type": pool, "base_job_template": {}}).raise_for_status()
    flow = prefect.post("/flows/", json={"name": "deployed"}).json()["id"]
    made = prefect.post("/deployments/", json={"name": name, "flow_id": flow, "pull_steps": pull}).json()
    context = SimpleNamespace(flow_run=SimpleNamespace(deployment_id=UUID(made["id"]), work_pool_name=name))
    monkeypatch.setattr(workers, "FlowRunContext", SimpleNamespace(get=lambda: context))
    monkeypatch.setattr(workers.os.path, "ismount", lambda path: path in (Path("/"), Path("/data")))
    project.configure(targets={"only": target})
    with pointed_at(prefect_url):
        if refusal:
            with pytest.raises(SettingsError, match=refusal):
                workers.read_project(start=project.root)
        else:
            assert workers.read_project(start=project.root).target == "only"
