import pytest

from tests.support.stores import Bucket, Container, Folder, Shop


@pytest.fixture(params=["folder", *(pytest.param(cloud, marks=pytest.mark.extended) for cloud in ("s3", "azure"))])
def shop(request, project, tmp_path):
    """The same tests on every store."""
    if request.param == "folder":
        return Shop(project, Folder(tmp_path / "landing"))
    request.getfixturevalue("aws" if request.param == "s3" else "azure")
    return Shop(project, Bucket() if request.param == "s3" else Container())


@pytest.fixture
def folder_shop(project, tmp_path):
    """For tests that set a file's time, or that no store could change."""
    return Shop(project, Folder(tmp_path / "landing"))
