"""A load is refused where a policy hides anything from Rowcall, and a protected table stays out of the lakehouse."""

import pytest

from rowcall.lakehouse.update import update_lakehouse
from rowcall.warehouse.snowflake import connection
from tests.support.lakehouse import Lake
from tests.support.stores import Folder, Shop

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

EXEMPT = "current_role() = 'ROWCALL'"
MASK = "alter table raw_shop.t modify column email set masking policy policies.email"


@pytest.fixture
def people(project, snowflake, tmp_path):
    shop = Shop(snowflake.use(project), Folder(tmp_path / "landing"))
    shop.table(key=["email"], columns={"email": "text", "region": "text"})
    shop.put("1.csv", "email,region\nada@x,eu\nbob@x,us\n")
    shop.load()
    return shop


def define_policies(snowflake, exempt):
    """Rowcall's role may apply none of them."""
    snowflake.administer(
        f"create masking policy policies.email as (v varchar) returns varchar -> iff({exempt}, v, '***')",
        f"create row access policy policies.region as (r varchar) returns boolean -> {exempt} or r = 'eu'",
    )


@pytest.mark.parametrize(
    "statements",
    [
        ["alter table raw_shop.t add row access policy policies.region on (region)"],
        [MASK],
        [
            "create tag policies.pii",
            "alter tag policies.pii set masking policy policies.email",
            "alter schema raw_shop set tag policies.pii = 'all'",
        ],
    ],
    ids=["rows", "values", "values, by the schema's tag"],
)
def test_a_load_is_refused_until_the_policy_shows_rowcall_everything(people, snowflake, statements):
    snowflake.administer("create schema policies")
    define_policies(snowflake, "false")
    snowflake.administer(*statements)
    people.put("2.csv", "email,region\nbob@x,eu\n")
    [failure] = people.project.load("shop").failures
    assert "A policy on raw_shop.t hides rows" in failure
    define_policies(snowflake, EXEMPT)
    assert people.live("email, region") == [("ada@x", "eu"), ("bob@x", "us")]
    assert not people.project.load("shop").failures
    assert people.live("email, region") == [("ada@x", "eu"), ("bob@x", "eu")]


def test_a_load_asks_about_policies_in_one_statement(people, snowflake):
    people.table(key=["email"], columns={"email": "text", "region": "text"}, history=True)
    people.put("2.csv", "email,region\nbob@x,eu\n")
    snowflake.statements()
    assert not people.project.load("shop").failures
    [asked] = [each["sql"] for each in snowflake.statements() if "get_ddl" in each["sql"] or " except " in each["sql"]]
    assert asked.count("get_ddl") == 2


def test_a_protected_table_is_in_the_lakehouse_only_while_it_is_named(people, snowflake):
    snowflake.administer("create schema policies")
    define_policies(snowflake, EXEMPT)
    snowflake.administer(MASK)
    lake = Lake(people.project)
    assert (lake.update(), lake.update(check=True), lake.holding("ada@x")) == ({}, {}, [])
    status = lake.status().lakehouse
    assert (status.tables, status.left_out, status.behind) == (0, ["raw_shop.t"], [])
    assert Lake(people.project, include_protected=["raw_shop.*"]).update() == {"raw_shop.t": 2}
    [failure] = update_lakehouse(Lake(people.project).project.settings).failures
    assert "is no longer written" in failure and lake.tables() == ["raw_shop.t"]
    assert (Lake(people.project, exclude=["raw_shop.t"]).update(), lake.paths()) == ({}, [])


def test_the_lakehouse_downloads_its_rows_once_the_lease_is_free(people, monkeypatch):
    download, holders = connection._download, []

    def look_and_download(*arguments):
        holders.append(people.project.value("select holder from rowcall.lease"))
        return download(*arguments)

    monkeypatch.setattr(connection, "_download", look_and_download)
    assert (Lake(people.project).update(), holders) == ({"raw_shop.t": 2}, [None])
