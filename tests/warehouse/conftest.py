import pytest


@pytest.fixture(params=["duckdb"])
def warehouse(request, project):
    """The same tests on every warehouse."""
    return project.warehouse
