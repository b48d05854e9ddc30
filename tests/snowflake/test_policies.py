"""A table that Rowcall replaces keeps its policies and tags, or stays as it is, and Rowcall says why."""

from contextlib import ExitStack, closing, suppress

import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Placement, WarehouseError

pytestmark = pytest.mark.snowflake

EXEMPT = "current_role() = 'ROWCALL'"
MASK = "alter table {} modify column email set masking policy policies.email"
FILTER = "alter table {} add row access policy policies.region on (region)"
TAG_COLUMN = "alter table {} modify column email set tag policies.pii = 'email'"
TAG_TABLE = "alter table {} set tag policies.pii = 'all'"
PEOPLE = "select 1 as id, 'ada@x' as email, 'eu' as region union all select 2, 'bob@x', 'us'"
NEW_PEOPLE = PEOPLE.replace("@x", "@new")
MART, RAW = {"people": Relation("marts", "people")}, Relation("raw_crm", "people")


class Account:
    """Rowcall's write session, an administrator and a reader, with the table shop.people published once."""

    def __init__(self, snowflake, db, reader):
        self.snowflake, self.db, self.reader, self.administer = snowflake, db, reader, snowflake.administer
        for schema in ("marts", "raw_crm"):
            db.ddl(f"create schema {schema}")
            db.ddl(f"create table {schema}.people as {PEOPLE}")
        self.administer(*snowflake.script("readers.sql", movielens="shop"))
        self.publish()
        self.mart(NEW_PEOPLE)

    def policies(self, exempt=EXEMPT, *, granted=True):
        self.administer(
            "create schema policies",
            f"create masking policy policies.email as (v varchar) returns varchar -> iff({exempt}, v, '***')",
            f"create row access policy policies.region as (r varchar) returns boolean -> {exempt} or r = 'eu'",
            "create tag policies.pii",
            "alter tag policies.pii set masking policy policies.email",
            "create tag policies.team",
        )
        if granted:
            self.grant()

    def grant(self):
        self.administer(*self.snowflake.script("policies.sql", governance="rowcall"))

    def mart(self, select):
        self.db.ddl(f"create or replace transient table marts.people as {select}")

    def publish(self, copies=MART, dropped=(), together=True):
        placements = [Placement(Relation("shop", name), rows) for name, rows in copies.items()]
        self.db.publish(placements, [Relation("shop", name) for name in dropped], together=together)

    def read(self, sql="select email from shop.people order by id"):
        with self.reader.run(sql) as cursor:
            return [value for value, *_ in cursor.fetchall()]

    def held_back(self, reason, *arguments):
        before = self.read()
        with pytest.raises(RowcallError, match=reason):
            self.publish(*arguments)
        assert self.read() == before
        assert not [table for table in self.db.relations() if "swap" in table.schema or "scratch" in table.name]

    def watch(self):
        """Gives a set that gets each address which the reader can find in any schema, after each statement."""
        seen, execute = set(), self.db.execute

        def execute_and_look(sql, parameters=()):
            try:
                return execute(sql, parameters)
            finally:
                for schema in self.read(
                    "select table_schema from information_schema.tables where table_name = 'PEOPLE'"
                ):
                    seen.update(self.read(f'select email from "{schema}".people'))

        self.db.execute = execute_and_look
        return seen

    def attached(self, table):
        """The table's policies and tags, as an administrator sees them."""
        with (
            closing(self.snowflake.connect("ACCOUNTADMIN")) as db,
            db.run(f"select get_ddl('table', '{table}')") as ddl,
        ):
            return ddl.fetchone()[0]


@pytest.fixture
def account(project, snowflake):
    with ExitStack() as stack:
        reader = stack.enter_context(closing(snowflake.connect("ROWCALL_READER")))
        yield Account(snowflake, stack.enter_context(snowflake.use(project).warehouse.write()), reader)


@pytest.mark.parametrize(
    ("statements", "visible"),
    [([MASK, FILTER], ["***"]), ([TAG_COLUMN], ["***"] * 2), ([TAG_TABLE], ["***"] * 2)],
    ids=["policies", "column tag", "table tag"],
)
@pytest.mark.parametrize("together", [True, False])
def test_a_publication_keeps_policies_and_tags_and_never_shows_clear_text(account, statements, visible, together):
    account.policies()
    account.administer(*(statement.format("shop.people") for statement in statements))
    seen = account.watch()
    account.publish(together=together)
    assert (seen, account.read()) == ({"***"}, visible)
    assert account.db.rows("select email from shop.people order by id") == [("ada@new",), ("bob@new",)]


@pytest.mark.extended
def test_every_kind_of_policy_is_kept_with_the_columns_that_it_reads(account):
    account.policies()
    kinds = {"masking": "(v varchar, n number)", "projection": "()", "aggregation": "()", "join": "()"}
    for kind, signature in kinds.items():
        account.administer(
            f"create {kind} policy policies.p as {signature} returns varchar -> iff(n = 1, v, '***')",
            f"grant apply on {kind} policy policies.p to role rowcall",
        )
    account.administer(
        "alter table shop.people modify column email set masking policy policies.p using (email, id)",
        "alter table shop.people modify column region set projection policy policies.p",
        "alter table shop.people set aggregation policy policies.p",
        "alter table shop.people set join policy policies.p",
    )
    account.publish()
    assert account.read() == ["ada@new", "***"]
    assert account.snowflake.unparsable() == {}
    assert all(f"{kind.upper()} POLICY POLICIES.P" in account.attached("shop.people") for kind in kinds)
    account.administer(
        "alter table shop.people unset aggregation policy",
        "alter table shop.people set aggregation policy policies.p entity key (id)",
    )
    account.held_back("aggregation policy .*P, which Rowcall cannot set")


@pytest.mark.extended
@pytest.mark.parametrize(("statement", "skip"), [("add row access", 0), ("swap with", 0), ("swap with", 1)])
def test_a_publication_that_is_cut_off_shows_no_clear_text(account, statement, skip):
    account.policies()
    account.administer(MASK.format("shop.people"), FILTER.format("shop.people"))
    seen = account.watch()
    account.snowflake.fail(statement, 604, "SQL execution canceled", skip=skip)
    with suppress(RowcallError):
        account.publish()
    assert account.read() == ["***"]
    account.snowflake.mend()
    account.publish()
    assert (seen, account.read()) == ({"***"}, ["***"])


@pytest.mark.extended
def test_a_policy_that_is_set_while_the_stand_in_stands_outlives_it(account):
    account.policies(granted=False)
    account.db.ddl(f"create table marts.others as {PEOPLE}")
    others = {"others": Relation("marts", "others")}
    account.snowflake.fail("swap with", 604, "SQL execution canceled", skip=1)
    with pytest.raises(RowcallError):
        account.publish(others)
    account.snowflake.mend()
    account.administer(MASK.format("shop.people"), MASK.format("shop.others"))
    with pytest.raises(RowcallError, match="may not apply"):
        account.publish(others)
    assert account.read() == ["***"] * 2
    account.grant()
    account.publish(others)
    assert account.read() == account.read("select email from shop.others") == ["***"] * 2


@pytest.mark.extended
def test_a_policy_that_is_set_just_before_the_swap_back_is_not_lost(account):
    account.policies()
    swaps, execute = [], account.db.execute

    def set_it_between_the_swaps(sql, parameters=()):
        swaps.extend([sql] if "swap with" in sql else [])
        if "swap with" in sql and len(swaps) == 2:
            account.administer(MASK.format("shop.people"))
        return execute(sql, parameters)

    account.db.execute = set_it_between_the_swaps
    account.publish()
    assert account.read() == ["***"] * 2


@pytest.mark.extended
def test_a_users_own_table_in_the_published_schema_stays_whatever_its_name_and_policy(account):
    account.policies(granted=False)
    account.db.ddl(f'create table shop."Notes" as {PEOPLE}')
    account.administer(MASK.format('shop."Notes"'))
    account.db.relations()
    account.publish()
    assert (account.read(), account.read('select email from shop."Notes"')) == (["ada@new", "bob@new"], ["***"] * 2)


@pytest.mark.extended
def test_a_policy_that_the_role_cannot_see_holds_the_publication_back_until_it_is_granted(account):
    account.policies(granted=False)
    account.administer(MASK.format("shop.people"), FILTER.format("shop.people"))
    account.held_back("shop.people has a policy that the role ROWCALL may not apply")
    account.administer(  # Now the references list one of the two, and no word of the other.
        "grant usage on schema policies to role rowcall",
        "grant apply on row access policy policies.region to role rowcall",
    )
    account.held_back("shop.people has a policy that the role ROWCALL may not apply")
    account.grant()
    account.administer("alter table shop.people set tag policies.team = 'sales'")
    account.held_back(r"grant apply on tag \w+.POLICIES.TEAM to role ROWCALL")
    account.administer("grant apply on tag policies.team to role rowcall")
    account.publish()
    assert account.read() == ["***"] and "POLICIES.TEAM='sales'" in account.attached("shop.people")


@pytest.mark.extended
def test_a_protected_column_or_table_that_is_renamed_or_retyped_is_held_back(account):
    account.policies()
    account.administer(MASK.format("shop.people"), FILTER.format("shop.people"))
    account.mart(NEW_PEOPLE.replace("as email", "as address"))
    account.held_back("masking policy .* needs the column email, and the new table lacks it")
    account.mart("select 1 as id, 7 as email, 'eu' as region")
    account.held_back("needs the column email, and the new table makes it NUMBER")
    account.mart("select 1 as id, 'a' as email")
    account.held_back("row access policy .* needs the column region")
    account.held_back(
        "shop.people has a policy or a tag, and its mart is gone", {"persons": MART["people"]}, ["people"]
    )


@pytest.mark.extended
@pytest.mark.parametrize(
    "statement", [TAG_COLUMN.format("shop.people"), "alter schema shop set tag policies.pii = 'x'"]
)
def test_a_new_type_is_published_only_where_the_tag_masks_it_too(account, statement):
    account.policies()
    account.administer(statement)
    seen = account.watch()
    account.publish()
    account.mart("select 1 as id, 7 as email, 'eu' as region")
    account.held_back("grant apply masking policy on account to role ROWCALL")
    account.administer("grant apply masking policy on account to role rowcall")
    account.held_back("email of shop.people is masked through a tag, which has no masking policy for its new type")
    account.administer(
        "create masking policy policies.number as (v number) returns number -> 0",
        "alter tag policies.pii set masking policy policies.number",
    )
    account.publish()
    assert seen == {"***", 0}


@pytest.mark.extended
def test_a_mart_may_bring_the_same_policy_and_no_other(account):
    account.policies()
    account.administer(MASK.format("shop.people"), MASK.format("marts.people"))
    account.publish()
    account.mart(PEOPLE)
    account.administer(
        "create masking policy policies.weak as (v varchar) returns varchar -> v",
        "grant apply on masking policy policies.weak to role rowcall",
        MASK.format("marts.people").replace("policies.email", "policies.weak"),
    )
    account.held_back("has the masking policy .*EMAIL on email, and its new table has the masking policy .*WEAK")


@pytest.mark.extended
def test_a_policy_that_lives_in_the_published_schema_is_held_back(account):
    account.administer(
        "create masking policy shop.email as (v varchar) returns varchar -> '***'",
        "grant apply on masking policy shop.email to role rowcall",
        MASK.format("shop.people").replace("policies.", "shop."),
    )
    account.held_back("masking policy EMAIL of shop.people lives in the published schema")


@pytest.mark.extended
def test_a_view_is_not_published_with_what_a_policy_hides_from_rowcall(account):
    account.policies("false")
    account.db.ddl("create view raw_crm.staged as select * from raw_crm.people")
    account.db.ddl("create view marts.viewed as select * from raw_crm.staged")
    view = {"people": Relation("marts", "viewed")}
    account.administer(FILTER.format("raw_crm.people"))
    account.held_back("A policy on raw_crm.people hides rows or values from the role ROWCALL", view)
    account.administer("alter table raw_crm.people drop row access policy policies.region", MASK.format("marts.viewed"))
    account.held_back("marts.viewed is copied by a query.*Materialize it as a table", view)
    account.administer(
        "alter view marts.viewed modify column email unset masking policy", TAG_TABLE.format("marts.viewed")
    )
    account.held_back("a tag on marts.viewed may mask", view)
    account.administer("alter view marts.viewed unset tag policies.pii", MASK.format("shop.people"))
    account.publish(view)
    assert account.read() == ["***"] * 2
    account.administer("alter table shop.people modify column email unset masking policy")
    assert account.read() == ["ada@x", "bob@x"]


@pytest.mark.extended
def test_a_rebuild_keeps_policies_tags_and_grants_and_protects_a_kept_column(account):
    account.policies()
    account.administer(
        *(statement.format(RAW) for statement in (MASK, FILTER)),
        "grant apply on tag policies.team to role rowcall",
        f"alter table {RAW} set tag policies.team = 'crm'",
        "grant usage on schema raw_crm to role rowcall_reader",
        f"grant select on table {RAW} to role rowcall_reader",
    )
    seen = account.watch()
    account.db.rebuild(RAW, f"select id, email, region, email as email__text from {RAW}")
    assert account.read(f"select email || email__text from {RAW}") == ["******"]
    assert account.db.rows(f"select email, email__text from {RAW} order by id") == [("ada@x",) * 2, ("bob@x",) * 2]
    assert "TEAM='crm'" in account.attached(RAW) and "***" in seen
    account.db.rebuild(RAW, f"select id, email, region from {RAW}")  # As when a column is excluded.
    assert account.read(f"select email from {RAW}") == ["***"]
    assert not [table for table in account.db.relations() if table.name.startswith(("draft", "scratch"))]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("statement", "undo"),
    [
        (MASK, "alter table {} modify column email unset masking policy"),
        (FILTER, "alter table {} drop row access policy policies.region"),
        (TAG_TABLE, "alter table {} unset tag policies.pii"),
        ("alter schema raw_crm set tag policies.pii = 'x'", "alter schema raw_crm unset tag policies.pii"),
    ],
    ids=["masking", "row access", "table tag", "schema tag"],
)
def test_a_rebuild_never_stores_what_a_policy_shows_in_place_of_the_rows(account, statement, undo):
    account.policies("false")
    account.administer(statement.format(RAW))
    with pytest.raises(RowcallError, match=r"was left as it is. A policy on raw_crm.people hides rows or values"):
        account.db.rebuild(RAW, f"select *, 1 as more from {RAW}")
    account.administer(undo.format(RAW))
    assert account.db.rows(f"select * from {RAW} order by id") == [(1, "ada@x", "eu"), (2, "bob@x", "us")]


@pytest.mark.extended
def test_a_tag_on_the_database_stops_a_rebuild_only_if_it_masks(account):
    account.policies(granted=False)
    account.administer(f"alter database {account.snowflake.name} set tag policies.team = 'data'")
    account.db.rebuild(RAW, f"select *, 1 as more from {RAW}")
    account.administer(
        "create masking policy policies.number as (v number) returns number -> 0",
        "alter tag policies.team set masking policy policies.number",
    )
    with pytest.raises(RowcallError, match="A tag on the database hides rows or values"):
        account.db.rebuild(RAW, f"select * from {RAW}")


@pytest.mark.extended
def test_a_new_table_is_open_to_readers_from_the_first_swap_on(account):
    account.snowflake.fail("swap with", 604, "SQL execution canceled", skip=1)
    with pytest.raises(RowcallError):
        account.publish({"more": MART["people"]})
    assert account.read("select count(*) from shop.more") == [2]
    account.snowflake.mend()
    account.publish({"most": MART["people"]})
    assert account.read("select count(*) from shop.more, shop.most") == [4]
    with pytest.raises(WarehouseError, match="not authorized"):
        account.read("select * from marts.people")


@pytest.mark.extended
def test_a_build_says_why_a_pipeline_is_held_back_and_counts_the_rows_that_a_policy_hides(project, snowflake):
    snowflake.use(project).write("dbt/models/marts/shop/people.sql", PEOPLE)
    project.build()
    snowflake.administer(
        "create schema policies",
        "create row access policy policies.region as (r varchar) returns boolean -> r = 'eu'",
        FILTER.format("shop.people"),
    )
    project.write("dbt/models/marts/shop/people.sql", NEW_PEOPLE)
    [held] = project.build().pipelines
    assert held.status == "held back" and "grant apply on" in held.reason
    snowflake.administer(
        "grant usage on schema policies to role rowcall",
        "grant apply on row access policy policies.region to role rowcall",
    )
    assert project.build().pipelines[0].copied == (("people", 2),)
    assert project.rows("select email from shop.people") == [("ada@new",)]
