"""Fixtures for the real parts. No test reaches beyond loopback."""

import gc
import os
import tempfile
from functools import cache
from pathlib import Path

from rowcall.core.telemetry import OFFLINE

# Before anything imports Prefect or a cloud SDK: the developer's own accounts must stay out of reach.
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "AZURE_", "DBT_"))]:
    del os.environ[_name]
for _name in ("ROWCALL_TARGET", "ROWCALL_PROJECT"):
    os.environ.pop(_name, None)
_HOME = tempfile.TemporaryDirectory(prefix="rowcall-tests-")
os.environ.update(OFFLINE, PREFECT_HOME=_HOME.name, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
os.environ["ROWCALL_STANDBY_SECONDS"] = "0"  # No server outlives its test.
# A Prefect server would import every integration as it starts, for block types that a block registers when it is saved.
os.environ.update(
    PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false", PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false"
)

import botocore.session  # noqa: E402
import certifi  # noqa: E402
import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from rowcall.config import schema  # noqa: E402
from rowcall.core.processes import free_port  # noqa: E402
from rowcall.demo.emulators import azurite_server, find_azurite, moto_server  # noqa: E402
from rowcall.serving.server import local_server  # noqa: E402
from tests.support import caches  # noqa: E402
from tests.support.project import TestProject  # noqa: E402

# Each client of Prefect reads these certificates, though its server here has none. One is quicker than all.
_CERTIFICATE = Path(_HOME.name) / "certificate.pem"
_CERTIFICATE.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----\n")[:2]))
os.environ["PREFECT_API_SSL_CERT_FILE"] = str(_CERTIFICATE)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment():
    """Reading a project puts its .env into the environment."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session", autouse=True)
def _quick_set_up():
    """Each session of boto would read S3's description anew, and each new project work out its schema."""
    caches.install()
    botocore.session.create_loader = cache(botocore.session.create_loader)
    schema.schema_text = cache(schema.schema_text)
    yield
    gc.freeze()  # pytest would walk all that is left ten times before it ends.


@pytest.fixture(autouse=True)
def _files_are_whole_at_once(monkeypatch):
    """A test has written its files before it loads them. One about waiting sets `quiet_period`."""
    monkeypatch.setattr("rowcall.sources.files.settling.FILE_SECONDS", 0)
    monkeypatch.setattr("rowcall.sources.files.settling.FOLDER_SECONDS", 0)


@pytest.fixture
def project(tmp_path):
    """A project with no sources and no models, on DuckDB."""
    return TestProject(tmp_path / "project")


@pytest.fixture(scope="session")
def moto_variables(tmp_path_factory):
    with moto_server(tmp_path_factory.mktemp("moto")) as variables:
        yield variables


@pytest.fixture
def aws(moto_variables):
    os.environ.update(moto_variables)


@pytest.fixture(scope="session")
def azurite_variables(tmp_path_factory):
    assert find_azurite(), "Azurite is missing: run `make setup`."
    with azurite_server(tmp_path_factory.mktemp("azurite")) as variables:
        yield variables


@pytest.fixture
def azure(azurite_variables):
    os.environ.update(azurite_variables)


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="session")
def prefect_url(prefect_home):
    with local_server(prefect_home, free_port()) as server:
        yield server.url


@pytest.fixture
def prefect(prefect_url):
    """A real Prefect server for the commands that a test starts. Gives a client of its API."""
    import httpx

    os.environ["PREFECT_API_URL"] = prefect_url
    with httpx.Client(base_url=prefect_url, timeout=30, trust_env=False) as client:
        yield client
