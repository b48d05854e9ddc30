"""What surrounds a run breaks. Each case ends in recovery or a clear error, with nothing lost or doubled."""

import os
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest

from rowcall.core.errors import TransientError
from rowcall.core.processes import LOOPBACK, free_port
from rowcall.demo.postgres_server import postgres_server
from rowcall.warehouse.duckdb import DuckDBSession
from tests.chaos import scenes
from tests.support.postgres import sync
from tests.support.project import eventually
from tests.support.served import ROWCALL
from tests.support.stores import Bucket, Container, Shop


class Relay:
    """Stands before one of the tests' own servers. While `fault` is set, no answer gets past `limit` bytes."""

    def __init__(self, port, limit):
        self.listener, self.behind, self.limit = socket.create_server((LOOPBACK, 0)), port, limit
        self.port, self.fault, self.faults = self.listener.getsockname()[1], None, 0
        self.sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection((LOOPBACK, self.behind))
                self.sockets += [client, server]
                threading.Thread(target=self._pass_on, args=(client, server, False), daemon=True).start()
                threading.Thread(target=self._pass_on, args=(server, client, True), daemon=True).start()

    def _pass_on(self, source, sink, is_answer):
        sent = 0
        with suppress(OSError):
            while data := source.recv(1 << 14):
                sent += len(data)
                if is_answer and self.fault and sent > self.limit:
                    self.faults += 1
                    if self.fault == "hang":
                        return
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in (self.listener, *self.sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@contextmanager
def relayed(variable, limit):
    """Puts a relay before the first loopback port that the variable names."""
    port = re.search(rf"{LOOPBACK}:(\d+)", os.environ[variable])[1]
    relay = Relay(int(port), limit)
    os.environ[variable] = os.environ[variable].replace(f":{port}", f":{relay.port}")
    try:
        yield relay
    finally:
        relay.close()


@pytest.mark.parametrize("fault", ["cut", "hang"])
@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_download_that_breaks_or_hangs_loads_nothing_and_may_be_retried(request, project, monkeypatch, cloud, fault):
    request.getfixturevalue(cloud)
    monkeypatch.setattr(f"rowcall.sources.files.stores.{'s3' if cloud == 'aws' else cloud}.READ_TIMEOUT_SECONDS", 1)
    shop = Shop(project, Bucket() if cloud == "aws" else Container())
    shop.table()
    shop.put("a.csv", "v\n" + "row\n" * 100_000)
    with relayed("AWS_ENDPOINT_URL_S3" if cloud == "aws" else "AZURE_STORAGE_CONNECTION_STRING", 100_000) as relay:
        relay.fault = fault
        with pytest.raises(TransientError):
            shop.load()
        assert relay.faults
        assert project.value("select count(*) from rowcall.files") == 0
        relay.fault = None
        monkeypatch.undo()
        assert shop.load().rows_loaded == 100_000


@pytest.mark.extended
def test_a_flow_retries_a_passing_fault_by_itself(project, aws, prefect):
    shop = Shop(project, Bucket())
    shop.table()
    shop.put("a.csv", "v\n" + "row\n" * 100_000)
    with relayed("AWS_ENDPOINT_URL_S3", 100_000) as relay, ThreadPoolExecutor() as pool:
        relay.fault = "cut"
        command = pool.submit(project.cli, "load")
        eventually(lambda: relay.faults)
        relay.fault = None
        command.result()
    assert project.value("select count(*) from raw_shop.t") == 100_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A project with work to do, and what comes of it when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("faults")
    base = scenes.built_from_files(folder)
    scenes.finish(finished := scenes.copy_of(base, folder / "finished"))
    return base, scenes.outcome(finished)


@pytest.mark.extended
@pytest.mark.parametrize("kilobytes", [pytest.param(100, marks=pytest.mark.slow), 2000])
def test_a_full_disk_is_a_message_and_the_next_run_does_the_rest(files, tmp_path, prefect, kilobytes):
    """No file may grow beyond the limit, which is how a full disk looks to a writer."""
    project = scenes.copy_of(files[0], tmp_path / "project")
    limited = ["bash", "-c", f'ulimit -f {kilobytes}; exec "$@"', "-", *ROWCALL, "run"]
    done = subprocess.run(limited, cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 1
    assert "File too large" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    scenes.finish(project)
    assert scenes.outcome(project) == files[1]


@pytest.mark.extended
def test_a_prefect_server_that_goes_away_is_a_message_and_the_next_run_does_the_rest(files, tmp_path, prefect):
    project = scenes.copy_of(files[0], tmp_path / "project")
    os.environ["PREFECT_CLIENT_MAX_RETRIES"] = "0"
    with relayed("PREFECT_API_URL", 0) as relay, ThreadPoolExecutor() as pool:
        loads = project.value("select count(*) from rowcall.loads")
        command = pool.submit(project.cli, "run", exits=1)
        eventually(lambda: project.value("select count(*) from rowcall.loads") > loads)
        relay.close()
        assert "The Prefect server" in command.result().stderr
    os.environ["PREFECT_API_URL"] = f"http://{LOOPBACK}:{free_port()}/api"
    assert "cannot be reached" in project.cli("run", exits=1).stderr
    scenes.finish(project)
    assert scenes.outcome(project) == files[1]


@pytest.mark.extended
def test_four_runs_at_once_do_the_work_once(files, tmp_path, prefect):
    project = scenes.copy_of(files[0], tmp_path / "project")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(project.cli, ["run"] * 4))
    assert scenes.outcome(project) == files[1]


@pytest.mark.parametrize("with_changes", [False, True], ids=["first sync", "change sync"])
def test_postgres_restarts_during_a_sync(tmp_path, monkeypatch, with_changes):
    """Between reading the rows and moving the slot."""
    with (
        postgres_server() as server,
        scenes.on_postgres(server, tmp_path / "project", with_changes=with_changes) as project,
    ):
        stage = DuckDBSession.temp_table

        def restart_first(*arguments):
            monkeypatch.undo()
            server.stop()
            server.start()
            return stage(*arguments)

        monkeypatch.setattr(DuckDBSession, "temp_table", restart_first)
        with pytest.raises(TransientError):
            sync(project, "shop")
        sync(project, "shop")
        with psycopg.connect(project.settings.sources["shop"].url.get_secret_value()) as source:
            for table in ("items", "events"):
                live = project.rows(f"select id, v from raw_shop.{table} where not _fivetran_deleted order by id")
                assert live == source.execute(f"select id, v from {table} order by id").fetchall()
