import os
from uuid import uuid4

import pytest
from prefect.blocks.system import Secret

from rowcall.config.read import read_project
from rowcall.core.errors import SettingsError
from rowcall.serving.server import pointed_at

DUCKDB = {"warehouse": {"type": "duckdb"}}


def test_a_target_takes_its_variables_from_blocks_and_no_other_target_gets_them(project, prefect_url):
    url, key = uuid4().hex, uuid4().hex
    llm = {"provider": "openai", "model": "m", "base_url": "http://localhost/v1", "api_key": "${KEY}"}
    prod = DUCKDB | {"llm": llm, "secrets": {"SHOP_URL": url, "KEY": key}}
    project.configure(targets={"dev": DUCKDB, "prod": prod}, sources={"shop": {"url": "${SHOP_URL}"}})
    project.write(".env", "SHOP_URL=postgresql://localhost/dev\n")
    with pointed_at(prefect_url):
        Secret(value="postgresql://me:word@localhost/live").save(url)
        with pytest.raises(SettingsError, match=r"targets\.prod\.secrets\.KEY: Prefect has no Secret block"):
            read_project("prod", project.root)
        Secret(value="12345").save(key)
        live = read_project("prod", project.root)
    assert live.sources["shop"].url.get_secret_value() == "postgresql://me:word@localhost/live"
    assert live.llm.api_key.get_secret_value() == os.environ["KEY"] == "12345"
    assert project.settings.sources["shop"].url.get_secret_value() == "postgresql://localhost/dev"
    assert "KEY" not in os.environ


@pytest.mark.parametrize(
    ("secrets", "problem"),
    [
        ({"URL": "postgresql://me:hunter2@host/db"}, "secrets.URL: a block's name has"),
        (["hunter2"], "name a Secret block for each variable"),
        ({"URL": "hunter2"}, "set PREFECT_API_URL"),
    ],
)
def test_a_mistake_is_told_by_its_place(project, secrets, problem):
    project.configure(targets={"prod": DUCKDB | {"secrets": secrets}})
    with pytest.raises(SettingsError, match=problem) as raised:
        read_project(start=project.root)
    assert "hunter2" not in raised.value.detail
