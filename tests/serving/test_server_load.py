"""What Rowcall asks of a Prefect server, and what it leaves there."""

import re
import select
import socket
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
import yaml
from prefect.utilities.schema_tools.hydration import HydrationContext, hydrate

from rowcall.core.processes import LOG_BYTES, LOOPBACK, child
from rowcall.prefect_internals.server import prune
from rowcall.scaffold.template import template_root
from tests.support.project import eventually

PRUNED = "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED"


@contextmanager
def counting(url):
    """A relay to the server. Gives its address, and the paths that have been asked for through it."""
    paths = []

    class Relay(BaseRequestHandler):
        def handle(self):
            with socket.create_connection((LOOPBACK, urlsplit(url).port)) as server, suppress(ConnectionError):
                other = {self.request: server, server: self.request}
                while data := (side := select.select(other, [], [])[0][0]).recv(1 << 16):
                    paths.extend(re.findall(rb"^[A-Z]+ (/\S*) HTTP/1", data))
                    other[side].sendall(data)

    with ThreadingTCPServer((LOOPBACK, 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{relay.server_address[1]}/api", paths
        relay.shutdown()


@pytest.mark.extended
def test_an_idle_serve_makes_under_100_requests_a_minute_of_a_configured_server(project, prefect_url, tmp_path):
    """A slow machine can only lower the count, so nothing here needs to be quick."""
    project.configure(targets={"idle": {"warehouse": {"type": "duckdb"}}})
    command, log = [sys.executable, "-P", "-u", "-m", "rowcall", "serve"], tmp_path / "serve.log"
    with counting(prefect_url) as (url, paths), child(command, log, {"PREFECT_API_URL": url}, cwd=project.root):
        eventually(lambda: "sweep: done" in log.read_text(), 300)

        def is_within_the_limit():
            before = len(paths)
            time.sleep(6)
            return 0 < len(paths) - before < 10

        eventually(is_within_the_limit, 60)


@pytest.mark.extended
def test_the_local_server_and_that_of_compose_prune_flow_runs(prefect):
    assert "flow_runs" in prefect.get("/admin/settings").json()["server"]["services"]["db_vacuum"]["enabled"]
    assert compose_services()["server"]["environment"][PRUNED] == "events,flow_runs"


@pytest.mark.extended
def test_the_oldest_runs_go_until_the_history_fits_and_failures_stay(prefect, prefect_home, tmp_path):
    flow = prefect.post("/flows/", json={"name": "pruned"}).json()["id"]
    for number in range(45):
        ended, state = "2020-01-01T00:00:00Z", {"type": "COMPLETED" if number else "FAILED"}
        run = prefect.post("/flow_runs/", json={"flow_id": flow, "name": str(number), "state": state}).json()["id"]
        task = {"flow_run_id": run, "task_key": "t", "dynamic_key": "0", "state": state}
        prefect.post("/task_runs/", json=task).raise_for_status()
        log = {"name": "n", "level": 20, "message": "x" * 50_000, "timestamp": ended, "flow_run_id": run}
        prefect.post("/logs/", json=[log]).raise_for_status()
    with closing(sqlite3.connect(prefect_home / "prefect.db")) as live, closing(sqlite3.connect(tmp_path / "db")) as db:
        live.execute("vacuum into ?", [str(tmp_path / "db")])
        with db:
            db.execute(
                "update flow_run set end_time = datetime('2020-01-01', name || ' hours') where flow_id = ?", [flow]
            )
        prune(tmp_path / "db", (tmp_path / "db").stat().st_size - 500_000)
        names = db.execute("select name from flow_run where flow_id = ? order by end_time", [flow]).fetchall()
        assert [int(name) for (name,) in names] == [0, *range(21, 45)]
        for table in ("log", "task_run", "flow_run_state"):
            assert not db.execute(
                f"select 1 from {table} where flow_run_id not in (select id from flow_run)"
            ).fetchall()
        assert db.execute("select count(*) from log where length(message) = 50000").fetchone() == (25,)


def test_a_log_that_grows_keeps_its_end(tmp_path):
    script = f"for n in range({LOG_BYTES // 500}): print(str(n).rjust(999), flush=True)\nimport time; time.sleep(120)"
    log, last = tmp_path / "log", f" {LOG_BYTES // 500 - 1}\n"
    with child([sys.executable, "-c", script], log):
        text = eventually(lambda: (text := log.read_text()).endswith(last) and len(text) <= LOG_BYTES and text)
    assert {len(line) for line in text.splitlines()} == {999}


def compose_services():
    return yaml.safe_load((template_root() / "deployments" / "compose.yaml").read_text())["services"]


def test_compose_needs_no_file_that_a_new_project_lacks(project):
    files = [file for service in compose_services().values() for file in service.get("env_file", [])]
    assert not (project.root / ".env").exists()
    assert files and all(file["required"] is False for file in files)


def test_paths_stay_a_list_on_a_server_that_renders_bare_templates_as_text():
    deployments = yaml.safe_load((template_root() / "prefect.yaml").read_text())["deployments"]
    triggers = [trigger for deployment in deployments for trigger in deployment.get("triggers", [])]
    given = [trigger["parameters"]["paths"] for trigger in triggers if "paths" in trigger.get("parameters", {})]
    for paths in (['a "b" <c>.csv'], None):
        context = HydrationContext(render_jinja=True, jinja_context={"event": {"payload": {"paths": paths}}})
        assert [hydrate({"paths": template}, context) for template in given] == [{"paths": paths}] * 3
