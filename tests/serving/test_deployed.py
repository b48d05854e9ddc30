"""As in production: deployments, a process worker and the listener, each a process that can die."""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from uuid import uuid4

import boto3
import httpx
import jinja2
import pytest

from rowcall.core.processes import child, free_port
from rowcall.scaffold.template import template_root
from rowcall.serving.server import local_server
from tests.serving.test_serve import descendants
from tests.support.project import eventually
from tests.support.served import ROWCALL, TABLE, come_to_rest, published, triggered_runs, with_marts
from tests.support.stores import Bucket

PREFECT = str(Path(sys.executable).with_name("prefect"))


@pytest.fixture
def webhook():
    """Gives the list of the texts that were posted to ALERT_WEBHOOK_URL."""
    texts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["ALERT_WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/hook"
        yield texts
        server.shutdown()


def kill(tether):
    for pid in descendants(tether.pid):
        os.kill(pid, 9)


def after_fivetran(status):
    """The event that the webhook template of docs/deploy.md makes of the end of a sync."""
    template = (template_root() / "docs/deploy.md").read_text().partition("```jinja")[2].partition("```")[0]
    body = {"event": "sync_end", "connector_id": "mystified_presiding", "data": {"status": status}}
    event = json.loads(jinja2.Template(template).render(body=body))
    return event | {"id": str(uuid4()), "occurred": datetime.now(UTC).isoformat()}


class Deployed:
    """A project with a bucket, and the processes that run it."""

    def __init__(self, project, folder, stack):
        self.project, self.folder, self.stack, self.port = project, folder, stack, free_port()
        self.bucket, self.sqs = Bucket(), boto3.Session().client("sqs")
        self.queue = self.sqs.create_queue(QueueName=self.bucket.name)["QueueUrl"]
        for name in ("REGISTER_BLOCKS_ON_START", "MEMOIZE_BLOCK_AUTO_REGISTRATION"):  # This server starts as a user's.
            del os.environ[f"PREFECT_SERVER_{name}"]
        self.server = self.start_server()
        os.environ.update(PREFECT_API_URL=self.server.url, PREFECT_WORKER_QUERY_SECONDS="1")
        self.api = stack.enter_context(httpx.Client(base_url=self.server.url, timeout=60, trust_env=False))

    def start_server(self):
        return self.stack.enter_context(local_server(self.folder / "prefect", self.port))

    def run(self, *command, **variables):
        done = subprocess.run(
            command, cwd=self.project.root, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self, name, *command, cwd=None):
        return self.stack.enter_context(child(command, self.folder / f"{name}.log", cwd=cwd or self.project.root))

    def start_worker(self):
        (empty := self.folder / "worker").mkdir()
        self.start("worker", PREFECT, "worker", "start", "--pool", "rowcall", cwd=empty)

    def push(self):
        """Has each run clone the project."""
        with (self.project.root / "prefect.yaml").open("a") as file:
            file.write(
                f"pull:\n  - prefect.deployments.steps.git_clone: {{repository: '{self.project.root.as_uri()}'}}\n"
            )
        self.run("git", "init", "--quiet")
        self.run("git", "add", "--all")
        self.run("git", "-c", "user.name=t", "-c", "user.email=t@example.test", "commit", "--quiet", "--message", "one")

    def put(self, *ids, announced):
        for id in ids:
            self.bucket.put(f"{id}.csv", f"id\n{id}\n")
        for id in announced:
            record = {"s3": {"bucket": {"name": self.bucket.name}, "object": {"key": f"in/{id}.csv"}}}
            self.sqs.send_message(QueueUrl=self.queue, MessageBody=json.dumps({"Records": [record]}))

    def events(self, prefix):
        return self.api.post("/events/filter", json={"filter": {"event": {"prefix": [prefix]}}}).json()["events"]

    def log(self, *runs):
        wanted = {"logs": {"flow_run_id": {"any_": [run["id"] for run in runs]}}}
        return [line["message"] for line in self.api.post("/logs/filter", json=wanted).json()]

    def await_mart(self, ids):
        """Looks seldom, since each look takes time from the runs."""
        eventually(lambda: time.sleep(2) or published(self.project, "s3") == ids, 300)


@pytest.fixture
def deployed(project, aws, tmp_path):
    with ExitStack() as stack:
        yield Deployed(project, tmp_path, stack)


@pytest.mark.extended
@pytest.mark.snowflake
def test_marts_end_up_right_whatever_befalls_notifications_the_listener_and_the_server(
    project, snowflake, webhook, deployed
):
    """On Snowflake, through a worker that clones the project for each run."""
    api, tables = deployed.api, TABLE | {"late": {"files": "late.json", "expect_every": "1s"}}
    source = {"url": "${BUCKET:-}", "queue": deployed.queue, "credentials": "rowcall-aws", "min_interval": "0s"}
    with_marts(project, {"s3": source | {"tables": tables}})
    target = {"warehouse": snowflake.settings, "secrets": {"BUCKET": "bucket"}}
    project.configure(targets={"prod": target})
    deployed.push()
    project.configure(targets={"prod": target | {"secrets": {}}})  # This test's own process reads no block.
    deployed.run(sys.executable, "deployments/work_pool.py")
    deployed.run(sys.executable, "deployments/alerts.py")
    deployed.run("git", "clone", "--quiet", ".", str(checkout := deployed.folder / "checkout"))
    os.environ["ROWCALL_PROJECT"] = str(checkout)
    deployed.run(sys.executable, checkout / "deployments/blocks.py", BUCKET=deployed.bucket.url)
    deployed.run(*ROWCALL, "deploy")
    del os.environ["ROWCALL_PROJECT"]
    deployments = api.post("/deployments/filter", json={}).json()
    assert sorted(d["entrypoint"].partition(":")[2] for d in deployments) == ["load_s3", "sweep", "transform"]
    assert {(d["name"], d["parameters"]["target"]) for d in deployments} == {("prod", "prod")}
    deployed.start_worker()
    listener = deployed.start("listener", *ROWCALL, "listen", cwd=checkout)
    before = {run["id"] for run in come_to_rest(api)}

    deployed.put(
        1, 2, 3, "bad", announced=[*random.Random(1).sample([1, 1, 2, 3, 3, 3], 6), "bad"]
    )  # Repeated, reordered.
    event = eventually(lambda: deployed.events("rowcall.published"), 300)[0]
    deployed.await_mart([1, 2, 3])
    assert (event["resource"]["rowcall.pipeline"], event["payload"]["tables"]) == ("live_s3", ["live_s3.ids_s3"])
    eventually(lambda: all(any(w in text for text in webhook) for w in ("bad.csv is refused", "overdue", "load s3")))
    runs = [run for run in come_to_rest(api) if run["id"] not in before]
    log = "\n".join(deployed.log(*runs))
    assert re.search(r"Loaded \d rows? from \d files? into raw_s3.t", log)
    assert "Built 1 model (ids_s3)" in log and "Published live_s3: ids_s3 (3 rows)." in log
    tasks = api.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"] for run in runs]}}}).json()
    assert {task["name"] for task in tasks if task["state_type"] == "COMPLETED"} >= {"audit", "publish"}
    raw, mart = (f"snowflake://{snowflake.name.lower()}/{table}" for table in ("raw_s3/t", "live_s3/ids_s3"))
    assets = {e["resource"]["prefect.resource.id"]: e["related"] for e in deployed.events("prefect.asset")}
    assert assets.keys() == {raw, mart}
    assert {"prefect.resource.id": raw, "prefect.resource.role": "asset"} in assets[mart]
    deployed.bucket.remove("bad.csv")

    # Four events at once. The run that goes first is kept from ending until the others have started.
    before |= {run["id"] for run in runs}

    def burst():
        return [run for run in triggered_runs(api) if run["id"] not in before]

    with project.warehouse.write():
        api.post("/events", json=list(map(after_fivetran, ["FAILURE", *["SUCCESSFUL"] * 4]))).raise_for_status()
        eventually(lambda: sum(run["state_type"] == "COMPLETED" for run in burst()) == 2, 300)
    come_to_rest(api)
    assert [(run["name"], run["state_type"]) for run in burst()] == [("transform", "COMPLETED")] * 4
    log = deployed.log(*burst())
    assert log.count("Another run is waiting to do the same, so this one ends.") == 2
    assert log.count("Nothing to build.") == 2  # A new clone of the same commit makes nothing due.

    kill(listener)
    deployed.put(4, announced=[])  # Dropped.
    os.environ["PREFECT_CLIENT_MAX_RETRIES"] = "2"  # Or it would try for a minute before it finds the server gone.
    deployed.start("listener-2", *ROWCALL, "listen", cwd=checkout)
    deployed.await_mart([1, 2, 3, 4])
    come_to_rest(api)

    kill(deployed.server.process)
    deployed.put(5, 6, announced=[5])
    eventually(lambda: "cannot be reached" in (deployed.folder / "listener-2.log").read_text())
    deployed.start_server()
    deployed.await_mart([1, 2, 3, 4, 5, 6])
    assert project.value("select count(*) from raw_s3.t") == 6


@pytest.mark.slow
@pytest.mark.parametrize("clones", [False, True])
def test_prefects_own_command_deploys_duckdb_which_runs_in_the_projects_folder_and_not_in_a_clone(
    project, deployed, clones
):
    with_marts(project, {"s3": {"url": deployed.bucket.url, "queue": deployed.queue, "tables": TABLE}})
    if clones:
        deployed.push()
    deployed.run(sys.executable, "deployments/work_pool.py")
    deployed.run(PREFECT, "--no-prompt", "deploy", "--all")
    deployments = deployed.api.post("/deployments/filter", json={}).json()
    assert len(deployments) == len(list((template_root() / "flows").glob("*.py")))
    assert {(d["name"], d["parameters"]["target"]) for d in deployments} == {("local", "local")}
    deployed.put(1, announced=[])
    deployed.start_worker()
    deployed.start("listener", *ROWCALL, "listen")
    if clones:
        run = eventually(lambda: [run for run in triggered_runs(deployed.api) if run["end_time"]], 300)[0]
        assert run["state_type"] == "FAILED" and "would be thrown away" in run["state"]["message"]
    else:
        deployed.await_mart([1])
