"""As in production: `prefect deploy --all`, a process worker and the listener, each a process that can die."""

import json
import os
import random
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import boto3
import httpx
import pytest

from rowcall.core.processes import child, free_port
from rowcall.scaffold.template import template_root
from rowcall.serving.server import local_server
from tests.serving.test_serve import descendants
from tests.support.project import eventually
from tests.support.served import ROWCALL, TABLE, come_to_rest, published, with_marts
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


@pytest.mark.extended
@pytest.mark.parametrize("with_outages", [pytest.param(False, marks=pytest.mark.slow), True])
def test_marts_end_up_right_whatever_befalls_notifications_the_listener_and_the_server(
    project, aws, webhook, tmp_path, with_outages
):
    bucket, sqs = Bucket(), boto3.Session().client("sqs")
    queue = sqs.create_queue(QueueName=bucket.name)["QueueUrl"]
    tables = TABLE | {"late": {"files": "late.json", "expect_every": "1s"}}
    with_marts(project, {"s3": {"url": bucket.url, "queue": queue, "credentials": "rowcall-aws", "tables": tables}})

    def put(*ids, announced):
        for id in ids:
            bucket.put(f"{id}.csv", f"id\n{id}\n")
        for id in announced:
            record = {"s3": {"bucket": {"name": bucket.name}, "object": {"key": f"in/{id}.csv"}}}
            sqs.send_message(QueueUrl=queue, MessageBody=json.dumps({"Records": [record]}))

    def run(*command):
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    with ExitStack() as stack:

        def start(name, *command):
            return stack.enter_context(child(command, tmp_path / f"{name}.log", cwd=project.root))

        port = free_port()
        for name in ("REGISTER_BLOCKS_ON_START", "MEMOIZE_BLOCK_AUTO_REGISTRATION"):  # This server starts as a user's.
            del os.environ[f"PREFECT_SERVER_{name}"]
        server = stack.enter_context(local_server(tmp_path / "prefect", port))
        os.environ.update(PREFECT_API_URL=server.url, PREFECT_WORKER_QUERY_SECONDS="1")
        api = stack.enter_context(httpx.Client(base_url=server.url, timeout=60, trust_env=False))
        for script in ("work_pool", "blocks", "alerts"):
            run(sys.executable, f"deployments/{script}.py")
        run(PREFECT, "--no-prompt", "deploy", "--all")
        deployments = api.post("/deployments/filter", json={}).json()
        assert len(deployments) == len(list((template_root() / "flows").glob("*.py")))
        assert {(d["name"], d["parameters"]["target"]) for d in deployments} == {("local", "local")}
        start("worker", PREFECT, "worker", "start", "--pool", "rowcall")
        listener = start("listener", *ROWCALL, "listen")
        come_to_rest(api)

        put(1, 2, 3, announced=random.Random(1).sample([1, 1, 2, 3, 3, 3], 6))  # Repeated and reordered.
        put("bad", announced=["bad"])
        eventually(lambda: published(project, "s3") == [1, 2, 3], 300)
        eventually(
            lambda: all(any(w in text for text in webhook) for w in ("bad.csv is refused", "overdue", "load s3"))
        )
        if not with_outages:
            return
        bucket.remove("bad.csv")

        kill(listener)
        put(4, announced=[])  # Dropped.
        start("listener-2", *ROWCALL, "listen")
        eventually(lambda: published(project, "s3") == [1, 2, 3, 4], 300)
        come_to_rest(api)

        kill(server.process)
        put(5, 6, announced=[5])
        eventually(lambda: "cannot be reached" in (tmp_path / "listener-2.log").read_text())
        stack.enter_context(local_server(tmp_path / "prefect", port))
        eventually(lambda: published(project, "s3") == [1, 2, 3, 4, 5, 6], 300)
    assert project.value("select count(*) from raw_s3.t") == 6
