import pytest

from tests.enrich.conftest import notes, server  # noqa: F401
from tests.support.postgres import postgres, postgres_cluster  # noqa: F401
from tests.support.project import TestProject
from tests.support.snowflake import snowflake  # noqa: F401
from tests.trace.store import open_store


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Built once. Tests only read it."""
    return open_store(TestProject(tmp_path_factory.mktemp("trace") / "store"))
