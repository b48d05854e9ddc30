"""The tests of Databricks run in an environment of their own: `make test ARGS="-m databricks"`.

They use the stand-in, unless variables name a real workspace: see docs/databricks.md.
"""

import os
from contextlib import closing
from importlib.util import find_spec
from uuid import uuid4

import pytest

from tests.support.postgres import postgres, postgres_cluster  # noqa: F401

collect_ignore_glob = [] if find_spec("databricks") else ["*"]
_REAL = {
    name: os.environ.get(f"ROWCALL_TEST_DATABRICKS_{name.upper()}")
    for name in ("host", "http_path", "token", "lakehouse")
}
_FOR_THE_BUCKET = {name: value for name, value in os.environ.items() if name.startswith("ROWCALL_TEST_DATABRICKS_ENV_")}


class Workspace:
    """A catalog, and a connection to it that shares no code with Rowcall's."""

    def __init__(self, settings, lakehouse):
        from databricks import sql

        self.catalog = f"rowcall_test_{uuid4().hex[:8]}"
        self.settings = {"type": "databricks", "catalog": self.catalog, **settings}
        self.lakehouse = {"url": f"{lakehouse}/{self.catalog}"}
        more = settings.get("profile", {}).get("connection_parameters", {})
        self._connection = sql.connect(
            *(settings["host"], settings["http_path"], settings["token"]),
            **{"catalog": self.catalog, "enable_telemetry": False, **more},
        )
        self.rows(f"create catalog {self.catalog}")

    @property
    def target(self):
        return {"warehouse": self.settings, "lakehouse": self.lakehouse}

    def rows(self, sql):
        with self._connection.cursor() as cursor:
            return [tuple(row.values()) for row in cursor.execute(sql).fetchall_arrow().to_pylist()]

    def statements(self):
        """Takes what the stand-in has been sent."""
        sent, self.stand_in.statements = self.stand_in.statements, []
        return [{"sql": sql} for sql in sent]

    def close(self):
        self.rows(f"drop catalog {self.catalog} cascade")
        self._connection.close()


@pytest.fixture(scope="session")
def _served(tmp_path_factory):
    from tests.databricks.stand_in import endpoint, engine, warehouse

    with (
        engine.sail() as sail,
        endpoint.serving(own := warehouse.Warehouse(sail, tmp_path_factory.mktemp("dbx"))) as url,
    ):
        reach = {
            "connection_parameters": {
                "_connection_uri": url + endpoint.HTTP_PATH,
                "_retry_stop_after_attempts_count": 2,
            }
        }
        yield own, {"host": url, "http_path": endpoint.HTTP_PATH, "token": endpoint.TOKEN, "profile": reach}


@pytest.fixture
def workspace(request, tmp_path):
    if _REAL["host"]:
        os.environ.update({name.partition("_ENV_")[2]: value for name, value in _FOR_THE_BUCKET.items()})
        found = Workspace({name: _REAL[name] for name in ("host", "http_path", "token")}, _REAL["lakehouse"])
    else:
        found = Workspace(request.getfixturevalue("_served")[1], tmp_path / "lake")
    with closing(found):
        yield found


@pytest.fixture
def stand_in(request, workspace):
    """For a test that looks into the stand-in, or disturbs it."""
    if _REAL["host"]:
        pytest.skip("It needs the stand-in.")
    own = workspace.stand_in = request.getfixturevalue("_served")[0]
    own.statements.clear()
    yield own
    own.before = lambda sql: None
