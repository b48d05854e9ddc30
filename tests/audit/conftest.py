import pytest

from tests.support.faults import plant
from tests.support.project import TestProject


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """Built once. Tests only read it."""
    project = plant(TestProject(tmp_path_factory.mktemp("audit") / "desk"))
    project.report = project.build()
    return project
