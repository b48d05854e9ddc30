"""What was declared on a working copy reaches its address, and what an administrator set there stays."""

from contextlib import ExitStack, closing

import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Placement

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

WORK = "rowcall_work_shop"
MASK = "alter {} modify column email set masking policy policies.email"


class Site:
    def __init__(self, snowflake, db, stack):
        self.snowflake, self.db, self.administer = snowflake, db, snowflake.administer
        self.reader = stack.enter_context(closing(snowflake.connect("ROWCALL_READER")))
        self.run(f"create schema {WORK}")
        self.administer("create role other", *snowflake.script("readers.sql", movielens="shop"))

    def run(self, *statements):
        for statement in statements:
            self.db.ddl(statement.replace("work.", f"{WORK}."))

    def publish(self, *names, together=False, database=""):
        """As a build does: through a kept copy."""
        db, placements = self.db, []
        catalog = db.catalog([database])
        for name in names:
            origin, kept = Relation(WORK, name, database), None
            if not catalog[origin].is_view:
                db.create_version(kept := Relation("rowcall_kept", name), origin)
            placements.append(Placement(Relation("shop", name, database), kept, db.describe(origin, {WORK: "shop"})))
        db.publish(placements, together=together)

    def read(self, sql):
        with self.reader.run(sql) as cursor:
            return [value for value, *_ in cursor.fetchall()]

    def grantees(self, name):
        grants = self.db.arrow(f"show grants on table {name}").to_pylist()
        return {grant["grantee_name"] for grant in grants if grant["privilege"] == "SELECT"}

    def ddl(self, name):
        return " ".join(self.db.value(f"select get_ddl('table', '{name}')").split())

    def add_policy(self):
        self.administer(
            "create schema policies",
            "create masking policy policies.email as (v varchar) returns varchar"
            " -> iff(current_role() = 'ROWCALL', v, '*')",
            "create tag policies.team",
            "grant usage on schema policies to role rowcall",
            "grant apply on masking policy policies.email to role rowcall",
            "grant apply on tag policies.team to role rowcall",
        )


@pytest.fixture
def site(project, snowflake):
    with snowflake.use(project).warehouse.write():  # Making the ledger reads the future grants, which tests change.
        pass
    with ExitStack() as stack:
        yield Site(snowflake, stack.enter_context(project.warehouse.write()), stack)


@pytest.mark.parametrize("together", [False, True])
def test_grants_comments_keys_and_views_reach_the_address_and_a_withdrawn_grant_leaves_it(site, together):
    site.run(
        'create table work."Parent" (id int primary key) as select 1 as id',
        'create transient table work.child (id int references work."Parent" (id)) as select 1 as id',
        "comment on column work.child.id is 'it''s a key'",
        "grant select on table work.child to role other",
        "create secure view work.v (n comment $$a, b$$) comment = 'seen as it is' as select id from work.child",
        "grant select on view work.v to role other",
    )
    site.publish("parent", "child", "v", together=together)
    assert site.ddl('shop."Parent"') == "create or replace TABLE Parent ( ID NUMBER, primary key (ID) );"
    assert site.ddl("shop.child") == (
        "create or replace TRANSIENT TABLE CHILD ( ID NUMBER COMMENT 'it''s a key',"
        " foreign key (ID) references SHOP.Parent(ID) );"
    )
    assert site.ddl("shop.v") == (
        "create or replace secure view V ( N COMMENT 'a, b' ) COMMENT='seen as it is' as select id from \"SHOP\".child;"
    )
    assert site.grantees("shop.child") == site.grantees("shop.v") == {"OTHER", "ROWCALL_READER"}

    site.run("insert into work.child values (2)", "revoke select on table work.child from role other")
    site.administer("grant select on table shop.child to role sysadmin")
    assert site.read("select n from shop.v") == [1]
    site.publish("child", together=together)
    site.publish("parent", together=together)
    assert site.read("select n from shop.v order by n") == [1, 2]
    assert site.grantees("shop.child") == {"SYSADMIN", "ROWCALL_READER"}
    assert "references SHOP.Parent(ID)" in site.ddl("shop.child")


def test_a_view_keeps_its_own_policies_and_gets_its_working_copys(site):
    site.add_policy()
    site.run("create view work.v as select 'ada@x' as email")
    site.publish("v")
    site.administer(MASK.format("view shop.v"))
    site.run(
        "create or replace view work.v as select 'bob@x' as email", "alter view work.v set tag policies.team = 'a'"
    )
    site.publish("v")
    assert (site.read("select email from shop.v"), site.db.value("select email from shop.v")) == (["*"], "bob@x")
    assert "WITH TAG" in site.ddl("shop.v")
    site.run("create or replace view work.v as select 'eve@x' as address", "create table work.t as select 1 as n")
    with pytest.raises(RowcallError, match="needs the column email"):
        site.publish("t", "v", together=True)
    assert {relation.name for relation in site.db.relations() if relation.schema == "shop"} == {"v"}


@pytest.mark.parametrize("cut", ["^drop table", "^alter view"])
def test_a_table_that_becomes_a_view_keeps_its_grants_and_policies_even_if_that_is_cut_off(site, cut):
    site.add_policy()
    site.run("create table work.p as select 'ada@x' as email")
    site.publish("p")
    site.administer(MASK.format("table shop.p"), "grant select on table shop.p to role other")
    site.run("drop table work.p", "create view work.p as select 'bob@x' as email")
    site.snowflake.fail(f'{cut} "SHOP"', 604, "SQL execution canceled")
    with pytest.raises(RowcallError):
        site.publish("p")
    site.snowflake.mend()
    site.publish("p")
    assert [(r.name, entry.is_view) for r, entry in site.db.catalog().items() if r.schema == "shop"] == [("p", True)]
    assert (site.read("select email from shop.p"), site.grantees("shop.p")) == (["*"], {"OTHER", "ROWCALL_READER"})


def test_a_databases_future_grants_open_no_working_copy_and_pass_for_no_declared_grant(site):
    database = site.snowflake.name
    site.administer(
        f"grant usage on future schemas in database {database} to role other",
        f"grant select on future tables in database {database} to role other",
    )
    site.run(f"drop schema {WORK}", f"create schema {WORK}", "create table work.t as select 1 as n")
    site.publish("t")
    assert site.grantees("shop.t") == {"ROWCALL_READER"}  # The schema's own future grants overrule the database's.
    with closing(site.snowflake.connect("OTHER")) as other:
        site.administer(
            f"grant usage on database {database} to role other", "grant usage on warehouse rowcall_wh to role other"
        )
        for schema in (WORK, "rowcall_kept"):
            with pytest.raises(RowcallError, match="not authorized"), other.run(f"select * from {schema}.t"):
                pass


def test_a_databases_future_grants_do_not_open_the_ledger_but_to_developers(project, snowflake):
    database = snowflake.name
    snowflake.administer(
        *snowflake.script("developers.sql"),
        "create role other",
        f"grant usage on database {database} to role other",
        "grant usage on warehouse rowcall_wh to role other",
        f"grant usage on future schemas in database {database} to role other",
        f"grant select on future tables in database {database} to role other",
    )
    snowflake.use(project).configure(sources={"s": {"url": "in", "tables": {"t": {"files": "*.csv", "key": ["id"]}}}})
    for value in "ab":
        project.write(f"in/{value}.csv", f"id,v\n1,{value}\n")
        project.load("s")
    [overruled] = project.rows("select table_name from information_schema.tables where table_schema like '%OVERRULED'")
    with closing(snowflake.connect("OTHER")) as other, closing(snowflake.connect("ROWCALL_DEVELOPER")) as developer:
        for table in ("rowcall.state", "rowcall.quarantine", "rowcall.failures", f'rowcall_overruled."{overruled[0]}"'):
            with pytest.raises(RowcallError, match="not authorized"), other.run(f"select * from {table}"):
                pass
        with developer.run("select count(*) from rowcall.files") as cursor:
            assert cursor.fetchall() == [(2,)]


def test_future_grants_that_cannot_be_seen_hold_nothing_back(site):
    site.snowflake.fail("^show future grants in database", 3001, "Insufficient privileges to operate on database")
    site.run("create table work.t as select 1 as n")
    site.publish("t")
    assert site.read("select n from shop.t") == [1]


def test_a_pipeline_in_two_databases_is_finished_once_its_first_schema_is_swapped(site):
    db, two = site.db, site.snowflake.add_database("two").lower()
    targets = [Relation("shop", "t"), Relation("shop", "t", two)]
    site.run("create table work.old as select 'one' as n", "create table work.new as select 2 as n")
    db.publish([Placement(target, Relation(WORK, "old")) for target in targets], together=False)
    site.snowflake.fail("swap with", 604, "SQL execution canceled", skip=1)
    with pytest.raises(RowcallError, match="000604"):
        db.publish([Placement(target, Relation(WORK, "new")) for target in targets], together=True)
    site.snowflake.mend()
    db.publish([], together=False)
    assert [db.value(f"select n from {db.name(target)}") for target in targets] == [2, 2]
    assert {r for r in db.catalog([two, "absent"]) if r.schema not in ("rowcall", WORK)} == set(targets)
    assert db.columns(targets[1]) == {"n": "integer"}


def test_a_schema_with_another_roles_table_is_not_swapped(site):
    site.run("create table work.a as select 1 as n", "create table work.b as select 2 as n")
    site.administer("create table shop.theirs (n int)", "grant select on table shop.theirs to role rowcall")
    site.snowflake.statements()
    site.publish("a", "b", together=True)
    assert not [each for each in site.snowflake.statements() if "swap" in each["sql"]]
    assert site.read("select n from shop.b") == [2]


def test_a_checksum_and_a_change_token_change_with_a_row_and_a_restored_table_has_its_checksum_again(site):
    db, table, kept = site.db, Relation(WORK, "t"), Relation("rowcall_kept", "t")
    site.run("create table work.t as select 1 as n union all select 2")
    db.create_version(kept, table)
    checksum, mark = db.checksum(db.name(table)), db.catalog()[table].change_token
    assert (checksum[0], mark) == (2, db.catalog()[table].change_token)
    db.execute(f"update {table} set n = 3 where n = 2")
    assert checksum != db.checksum(db.name(table)) and mark != db.catalog()[table].change_token
    db.restore([Placement(table, kept)])
    assert db.checksum(db.name(table)) == checksum

    site.snowflake.fail("limit 0", 90840, "The following columns are restricted by a Projection Policy")
    assert db.checksum(db.name(table))[0] == 2
