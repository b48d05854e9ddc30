"""`rowcall serve`: things arrive, and marts follow with nobody running anything."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import httpx
import pytest
from azure.storage.queue import QueueClient

from rowcall.core.processes import free_port, is_listening
from rowcall.serving.runner import slow_imports
from tests.sources.files.test_notifications import blob_event
from tests.support.project import eventually
from tests.support.served import ROWCALL, TABLE, come_to_rest, published, triggered_runs, with_marts
from tests.support.stores import Bucket, Container


def notifying_bucket():
    bucket, sqs = Bucket(), boto3.Session().client("sqs")
    queue = sqs.create_queue(QueueName=bucket.name)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    wanted = {"QueueConfigurations": [{"QueueArn": arn, "Events": ["s3:ObjectCreated:*"]}]}
    bucket.client.put_bucket_notification_configuration(Bucket=bucket.name, NotificationConfiguration=wanted)
    return bucket, queue


@pytest.fixture
def serve(project):
    log = project.root / "serve.log"
    started = []

    def start():
        port = free_port()
        with log.open("w") as output:
            command = [*ROWCALL, "serve", "--port", str(port)]
            started.append(subprocess.Popen(command, cwd=project.root, stdout=output, stderr=subprocess.STDOUT))
        eventually(lambda: "UI: " in log.read_text() or started[0].poll() is not None, 300)
        assert f"Prefect's UI: http://127.0.0.1:{port}" in log.read_text()
        return started[0], port

    yield start
    print(log.read_text())
    for process in started:
        process.kill()


def descendants(pid):
    """Apart from those that write the report, which come and go."""
    listed = subprocess.run(["ps", "-eww", "-o", "pid=,ppid=,stat=,args="], capture_output=True, text=True, check=True)
    lines = (line.split() for line in listed.stdout.splitlines() if "-m rowcall report" not in line)
    parents = {int(id): int(parent) for id, parent, state, *_ in lines if state[0] != "Z"}
    found = {pid}
    while more := {child for child, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {pid}


@pytest.mark.extended
def test_a_put_a_drop_and_a_commit_each_reach_a_mart_and_a_burst_causes_few_runs(project, aws, azure, postgres, serve):
    (bucket, queue), container = notifying_bucket(), Container()
    events = QueueClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"], container.name)
    events.create_queue()
    postgres.run("create table t (id int primary key); insert into t values (1)")
    sources = {
        "s3": {"url": bucket.url, "queue": queue, "tables": TABLE},
        "blob": {"url": container.url, "queue": container.name, "tables": TABLE},
        "db": {"url": postgres.url},
        "disk": {"url": "landing", "tables": TABLE},
    }
    with_marts(project, sources)
    process, port = serve()
    api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=60, trust_env=False)
    eventually(lambda: published(project, "db") == [1], 300)
    eventually(lambda: any(run["name"] == "sweep" for run in triggered_runs(api)), 300)
    sweeps = {run["id"] for run in come_to_rest(api) if run["name"] == "sweep"}

    bucket.put("day=1/a b+c {{x}}.csv", "id\n1\n")
    container.put("a.csv", "id\n2\n")
    events.send_message(json.dumps(blob_event(container.name, "in/a.csv")))
    postgres.run("insert into t values (3)")
    project.write("landing/a.csv", "id\n4\n")
    wanted = {"s3": [1], "blob": [2], "db": [1, 3], "disk": [4]}
    eventually(lambda: {name: published(project, name) for name in sources} == wanted, 300)
    before = {run["id"] for run in come_to_rest(api)}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.put(f"burst/{n}.csv", f"id\n{n}\n"), range(2, 1002)))
    eventually(lambda: len(published(project, "s3")) == 1001, 400)
    runs = come_to_rest(api)
    loads = [run for run in runs if run["id"] not in before and run["name"] == "load s3"]
    assert len(loads) <= 10
    assert all(run["parameters"]["paths"] for run in loads)  # None of them listed the bucket.
    assert api.post("/logs/filter", json={"logs": {"flow_run_id": {"any_": [loads[0]["id"]]}}}).json()
    assert api.post("/artifacts/count", json={"flow_runs": {"id": {"any_": [loads[0]["id"]]}}}).json() == 1
    assert {run["state_type"] for run in runs} == {"COMPLETED"}
    assert {run["id"] for run in runs if run["name"] == "sweep"} == sweeps

    def held_up_run(id):
        idle = descendants(process.pid)
        project.write(f"landing/{id}.csv", f"id\n{id}\n")
        [run] = eventually(lambda: [run for run in triggered_runs(api) if run["state_type"] == "RUNNING"])
        [pid] = descendants(process.pid) - idle
        return f"/flow_runs/{run['id']}", pid

    # A run that is cancelled stops. One whose process is killed shows as crashed, and its file is asked for again.
    with project.warehouse.write():
        cancelled, pid = held_up_run(5)
        api.post(f"{cancelled}/set_state", json={"state": {"type": "CANCELLING"}}).raise_for_status()
        eventually(lambda: pid not in descendants(process.pid))
        eventually(lambda: api.get(cancelled).json()["state_type"] == "CANCELLED")
        killed, pid = held_up_run(6)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: api.get(killed).json()["state_type"] == "CRASHED")
    eventually(lambda: 6 in published(project, "disk"), 300)
    runs = come_to_rest(api)

    # Another target's event starts nothing, and another command finds this server.
    foreign = {"prefect.resource.id": "rowcall.prod.s3", "rowcall.target": "prod", "rowcall.kind": "s3"}
    event = {"id": "3f2a9c1e-1b2c-4d5e-8f90-123456789abc", "occurred": runs[0]["end_time"], "resource": foreign}
    api.post("/events", json=[event | {"event": "rowcall.tables.changed"}]).raise_for_status()
    count = api.post("/flow_runs/count", json={}).json()
    project.cli("load", "blob")
    assert api.post("/flow_runs/count", json={}).json() > count
    assert len(triggered_runs(api)) == len(runs)

    report = project.root / ".rowcall/report.html"
    eventually(lambda: report.exists() and "1,001 rows" in report.read_text())

    children = descendants(process.pid)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0
    assert not is_listening(port)
    assert len(children) >= 4
    eventually(lambda: not children & descendants(0))
    assert re.search(r"load s3: done", (project.root / "serve.log").read_text())


def test_what_served_runs_are_forked_from_has_no_thread_and_only_the_sdks_of_the_project(project):
    project.configure(sources={"bucket": {"url": "s3://landing", "tables": TABLE}})
    script = (
        "import os, sys\n"
        "for name in sys.argv[1:]: __import__(name)\n"
        "print(len(os.listdir('/proc/self/task')), *sys.modules)"
    )
    preloaded = [*slow_imports(project.settings), "rowcall.serving.preloaded"]
    threads, *modules = subprocess.check_output([sys.executable, "-P", "-c", script, *preloaded], text=True).split()
    assert threads == "1"
    assert {"dbt.task.build", "dbt.adapters.duckdb", "boto3"} <= set(modules)
    assert not {"azure.storage.blob", "snowflake.connector"} & set(modules)
