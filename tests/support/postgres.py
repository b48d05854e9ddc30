"""A real Postgres. A conftest or a test module imports the fixtures `postgres_cluster` and `postgres`."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from rowcall.demo.postgres_server import postgres_server
from rowcall.sources.postgres.sync import sync_source


class Database:
    """An application's view of one database."""

    def __init__(self, server, name):
        self.server, self.name, self.url = server, name, server.url(name)
        self._connection = None

    def connect(self, **options):
        return psycopg.connect(self.url, client_encoding="UTF8", prepare_threshold=None, **options)

    def run(self, statements, parameters=None):
        """Several statements are one transaction."""
        if self._connection is None:
            self._connection = self.connect(autocommit=True)
        return self._connection.execute(statements, parameters)

    def rows(self, query, parameters=None):
        return self.run(query, parameters).fetchall()

    def value(self, query):
        return self.rows(query)[0][0]

    def slots(self):
        return [r[0] for r in self.rows("select slot_name from pg_replication_slots where database = %s", [self.name])]

    def disconnect(self):
        if self._connection:
            self._connection.close()
        self._connection = None


@contextmanager
def new_database(server, options=""):
    database, admin = Database(server, f"test_{uuid4().hex[:12]}"), Database(server, "postgres")
    admin.run(f"create database {database.name} {options}")
    admin.disconnect()
    try:
        yield database
    finally:
        database.disconnect()
        admin.run("select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s", [database.name])
        admin.run(f"drop database {database.name} with (force)")  # Its slots go with it.
        admin.disconnect()


def sync(project, source="app", **options):
    """Through the engine. Nothing may go wrong."""
    report = sync_source(project.settings, source, **options)
    assert not report.failures, report.failures
    return report


@pytest.fixture(scope="session")
def postgres_cluster():
    with postgres_server(wal_writer_delay="10ms", track_commit_timestamp="on") as server:
        yield server


@pytest.fixture
def postgres(postgres_cluster):
    """An empty database."""
    with new_database(postgres_cluster) as database:
        yield database


class Backup:
    """A copy of a server's folder, slots included, taken while the server is stopped."""

    def __init__(self, database):
        self._database = database
        self._data = Path(database.value("show data_directory"))
        self._copy = self._data.with_name(f"backup-{uuid4().hex}")
        database.run("checkpoint")  # Which saves the slots' positions.
        with stopped(database):
            subprocess.run(["cp", "-a", self._data, self._copy], check=True)

    def restore(self):
        """The server goes on from the copy, on the same timeline."""
        with stopped(self._database):
            self._put_back()

    def fail_over(self):
        """The copy starts as a standby that has missed all since, and is promoted."""
        with stopped(self._database):
            self._put_back()
            (self._data / "standby.signal").touch()
        assert self._database.value("select pg_promote()")

    def _put_back(self):
        shutil.rmtree(self._data)
        subprocess.run(["cp", "-a", self._copy, self._data], check=True)


@contextmanager
def stopped(database):
    """As by a crash."""
    database.disconnect()
    database.server.stop()
    yield
    database.server.start()


@pytest.fixture
def own_postgres():
    """The database of a server that the test may restore, stop or configure."""
    with postgres_server(wal_writer_delay="10ms", wal_retrieve_retry_interval="50ms") as server:
        database = Database(server, "postgres")
        yield database
        database.disconnect()
