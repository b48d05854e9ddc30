"""Signing in, and what a user is told when Snowflake says no or goes away."""

import json
import sys

import pytest
import yaml

from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.errors import RowcallError, SettingsError, TransientError
from rowcall.core.processes import free_port
from rowcall.warehouse.snowflake.sign_in import read_sign_in
from tests.support import forks
from tests.support.snowflake import write_key

pytestmark = pytest.mark.snowflake

SAVE_BLOCK = """
from pathlib import Path
from prefect_snowflake import SnowflakeCredentials
key = Path("key.p8").read_bytes()
SnowflakeCredentials(account="emulator", user="ROWCALL", private_key=key, private_key_passphrase="s3cret").save("snow")
"""


def ledger(shop):
    return shop.project.rows("select file from rowcall.files"), shop.quarantine(), shop.live("id")


@pytest.mark.slow
def test_a_block_signs_in_the_flows_and_dbt_and_queries_name_their_flow_run(shop, snowflake, prefect):
    project = shop.project
    snowflake.trust(write_key(project.root / "key.p8", "s3cret"))
    forks.python("-c", SAVE_BLOCK, cwd=project.root).check_returncode()
    snowflake.use(project, credentials="snow", account="", user="", private_key_path="")
    project.write("dbt/models/marts/sales/ids.sql", "select id from raw_shop.t")
    shop.put("2.csv", "id\n2\n")
    snowflake.statements()
    project.cli("run")

    runs = {run["id"]: run["name"] for run in prefect.post("/flow_runs/filter").json()}
    statements = snowflake.statements()
    for part in ("copy into", "marts.ids"):
        tags = [json.loads(sent["tag"]) for sent in statements if part in sent["sql"]]
        assert tags and all(runs[tag["flow_run_id"]] == tag["flow_run"] for tag in tags)
    assert project.cli_json("query", "select id from sales.ids order by id") == [{"id": 1}, {"id": 2}]
    written = b"".join(path.read_bytes() for path in (project.root / ".rowcall").rglob("*") if path.is_file())
    assert b"s3cret" not in written and b"BgkqhkiG9w0BAQEFAASC" not in written  # How every RSA key in base64 begins.


def test_a_profiles_own_way_to_sign_in_and_its_query_tag_serve_rowcall_and_dbt(project, snowflake):
    snowflake.trust(write_key(project.root / "key.p8", "s3cret"))
    profile = {"private_key": (project.root / "key.p8").read_text(), "query_tag": "finance", "connect_retries": 2}
    snowflake.use(project, private_key_path="", private_key_passphrase="s3cret", profile=profile)
    project.write("dbt/models/staging/one.sql", "select 1 as n")
    snowflake.statements()
    assert project.build().built == ("one",)
    assert {sent["tag"] for sent in snowflake.statements()} == {"finance"}
    written = (project.root / ".rowcall/dbt/local/profiles.yml").read_text()
    assert "s3cret" not in written and "BEGIN" not in written and "connect_retries: 2" in written


@pytest.mark.parametrize(
    ("profile", "arguments"),
    [
        ({"authenticator": "jwt", "token": "t"}, {"authenticator": "oauth", "token": "t"}),
        ({"authenticator": "programmatic_access_token", "token": "t"}, {"token": "t"}),
        (
            {"authenticator": "externalbrowser", "proxy_host": "p"},
            {"client_request_mfa_token": True, "proxy_host": "p"},
        ),
    ],
)
def test_the_connector_gets_what_dbt_would_give_it(tmp_path, profile, arguments):
    settings = SnowflakeSettings(type="snowflake", account="a", user="u", database="d", role="r", profile=profile)
    assert read_sign_in(settings, tmp_path).arguments().items() >= {"account": "a", "role": "r", **arguments}.items()


def test_a_key_that_the_user_does_not_have_is_named_as_the_problem(project, snowflake):
    write_key(project.root / "other.p8")
    snowflake.use(project, private_key_path="other.p8")
    with pytest.raises(RowcallError, match=r"did not let .* sign in.*public half of this key") as raised:
        project.rows("select 1")
    assert not isinstance(raised.value, TransientError)
    assert project.warehouse.check() == [str(raised.value)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"account": "", "private_key_path": ""}, "has no account and no private_key_path"),
        ({"private_key_path": "-----BEGIN s3cret"}, "`private_key_path` names cannot be read"),
        ({"private_key_path": "key.p8", "private_key_passphrase": "s3cret"}, "`private_key_passphrase` does not fit"),
        ({"host": "example.com", "protocol": "http"}, "in the clear"),
        ({"lease_timeout": "0s"}, "at least 1s"),
    ],
)
def test_wrong_settings_are_named_and_secrets_are_not(project, snowflake, settings, message):
    write_key(project.root / "key.p8", "another")
    snowflake.use(project, **settings)
    with pytest.raises(SettingsError, match=message) as raised:
        project.rows("select 1")
    assert "s3cret" not in str(raised.value)


def test_the_absence_of_the_packages_is_a_message(project, snowflake, monkeypatch):
    monkeypatch.setitem(sys.modules, "snowflake", None)
    with pytest.raises(SettingsError, match=r"pip install .*\[snowflake\]"):
        snowflake.use(project).rows("select 1")


def test_an_account_that_cannot_be_reached_may_be_tried_again(project, snowflake):
    snowflake.use(project, host="127.0.0.1", port=free_port(), network_timeout="1s")
    with pytest.raises(TransientError, match="cannot be reached"):
        project.rows("select 1")


def test_a_missing_grant_is_explained_and_loads_nothing(shop, snowflake):
    before = ledger(shop)
    shop.put("2.csv", "id\n2\nbad\n")
    snowflake.fail("^insert into rowcall.quarantine", 3001, "Insufficient privileges to operate on table 'QUARANTINE'")
    [problem] = shop.project.load("shop").problems
    assert "'QUARANTINE' A grant to the user's role is missing" in problem
    assert ledger(shop) == before


def test_check_names_the_grant_that_is_missing(project, snowflake):
    assert snowflake.use(project).warehouse.check() == []
    snowflake.fail("^create temporary stage", 3001, "Insufficient privileges")
    assert "cannot load rows" in project.warehouse.check()[0]
    snowflake.fail("^create schema", 3001, "Insufficient privileges")
    assert f"grant create schema on database {snowflake.name} to role ROWCALL;" in project.warehouse.check()[0]
    snowflake.rewrite(r"current_warehouse\(\)", "null")
    assert "grant usage on warehouse ROWCALL_WH to role ROWCALL;" in project.warehouse.check()[0]


@pytest.mark.extended
@pytest.mark.parametrize("statement", ["^copy into", '^insert into "ROWCALL"."FILES"', "^commit"])
def test_a_dropped_connection_loads_nothing_and_the_next_run_loads_all(shop, snowflake, statement):
    before = ledger(shop)
    shop.put("2.csv", "id\n2\nbad\n")
    snowflake.fail(statement)
    with pytest.raises(TransientError, match="connection to Snowflake was lost"):
        shop.load()
    snowflake.mend()
    assert ledger(shop) == before
    assert shop.project.value("select count(holder) from rowcall.lease") == 0
    shop.load()
    assert (shop.live("id"), len(shop.quarantine())) == ([(1,), (2,)], 1)


def test_a_small_load_takes_few_round_trips_and_an_idle_one_takes_no_lease(shop, snowflake):
    source = yaml.safe_load((shop.project.root / "rowcall.yml").read_text())["sources"]["shop"]
    shop.project.configure(sources={"shop": source | {"quiet_period": "0s"}})  # After a pause, it would look again.
    shop.put("2.csv", "id\n2\n")
    snowflake.statements()
    shop.project.load("shop")
    assert len(snowflake.statements()) <= 37
    shop.project.load("shop")
    idle = [sent["sql"] for sent in snowflake.statements()]
    assert len(idle) <= 12 and all(sql.startswith("select") for sql in idle)
