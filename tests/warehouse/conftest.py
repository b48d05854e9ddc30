import pytest

from tests.support.snowflake import snowflake  # noqa: F401


@pytest.fixture(params=["duckdb", pytest.param("snowflake", marks=pytest.mark.snowflake)])
def warehouse(request, project):
    """The same tests on every warehouse."""
    if request.param == "snowflake":
        request.getfixturevalue("snowflake").use(project)
    return project.warehouse
