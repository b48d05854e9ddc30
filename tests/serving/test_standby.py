import shutil
import time

import pytest

from rowcall.serving.server import is_healthy, server_lock
from rowcall.serving.standby import local_api, replacing_standby, running_standby
from tests.support.project import eventually

pytestmark = pytest.mark.extended


def test_commands_share_a_server_that_ends_by_itself_once_none_uses_it(project, monkeypatch):
    monkeypatch.setenv("ROWCALL_STANDBY_SECONDS", "2")
    home = project.root / ".rowcall" / "prefect"
    with local_api(home) as (url, standby), local_api(home) as joined:
        assert joined == (url, None)
        assert f"`kill {standby.process}` ends it now" in str(standby)
        assert "Prefect server" not in project.cli("status").stderr
        copy = shutil.copytree(home, home.with_name("copy"), ignore=shutil.ignore_patterns("prefect.db*"))
        assert running_standby(copy) is None
        time.sleep(2.5)
        assert is_healthy(url)
    assert running_standby(home) == standby
    eventually(lambda: not is_healthy(url))
    assert running_standby(home) is None


@pytest.mark.slow
def test_it_gives_way_to_other_settings_and_to_serve_and_ends_with_its_project(tmp_path, monkeypatch):
    def start():
        with local_api(home) as (url, standby):
            assert standby
            return url

    monkeypatch.setenv("ROWCALL_STANDBY_SECONDS", "600")
    home = tmp_path / "prefect"
    first = start()
    monkeypatch.setenv("PREFECT_SERVER_API_DEFAULT_LIMIT", "199")
    second = start()
    assert (is_healthy(first), is_healthy(second)) == (False, True)
    with replacing_standby(home), server_lock(home).acquire(timeout=0):
        assert not is_healthy(second)
    third = start()
    shutil.rmtree(home)
    eventually(lambda: not is_healthy(third))
