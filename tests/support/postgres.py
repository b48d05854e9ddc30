"""A real Postgres. A conftest or a test module imports the fixtures `postgres_cluster` and `postgres`."""

from contextlib import contextmanager
from uuid import uuid4

import psycopg
import pytest

from rowcall.demo.postgres_server import postgres_server
from rowcall.postgres.sync import sync_source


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
    with postgres_server(wal_writer_delay="10ms") as server:
        yield server


@pytest.fixture
def postgres(postgres_cluster):
    """An empty database."""
    with new_database(postgres_cluster) as database:
        yield database
