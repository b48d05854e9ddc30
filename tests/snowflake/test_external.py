"""Schemas that another tool loads, under a role of its own."""

from contextlib import closing

import pytest

from rowcall.operations.check import run_checks
from rowcall.operations.status import read_status
from rowcall.sources import external

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

ROW = 'select 1 as id, false as "_fivetran_deleted"'


@pytest.fixture
def other_tool(project, snowflake):
    snowflake.use(project).configure(sources={"crm": {"external": True}})
    snowflake.administer(
        "create role fivetran",
        f"grant usage, create schema on database {snowflake.name} to role fivetran",
        "grant usage on warehouse rowcall_wh to role fivetran",
    )
    with closing(snowflake.connect("FIVETRAN")) as connection:

        def run(sql):
            with connection.run(sql):
                pass

        run("create schema raw_crm")
        run(f'create table raw_crm."Accounts" as {ROW}')
        yield run


def look(project):
    with project.warehouse.write() as db:
        changed = external.notice_external_changes(db, project.settings)
        return list(map(str, changed)), external.external_problems(db, project.settings, "crm")


def test_a_source_that_sees_nothing_says_so_until_the_script_has_run(project, snowflake, other_tool):
    changed, [problem] = look(project)
    assert not changed and "sees no table in raw_crm" in problem and "infra/snowflake/external.sql" in problem
    assert [warning.message for warning in project.build().warnings] == [problem]
    assert [checked.problems for checked in run_checks(project.settings) if checked.subject == "crm"] == [[problem]]
    snowflake.administer(*snowflake.script("external.sql"))
    other_tool(f"create table raw_crm.later as {ROW}")
    other_tool(f"create view raw_crm.viewed as {ROW}")
    assert look(project) == (["raw_crm.accounts", "raw_crm.later", "raw_crm.viewed"], [])


def test_a_table_in_mixed_case_is_watched_and_one_that_cannot_be_read_stops_no_build(project, snowflake, other_tool):
    snowflake.administer(*snowflake.script("external.sql"))
    other_tool(f"create table raw_crm.closed as {ROW}")
    snowflake.administer(
        "revoke select on table raw_crm.closed from role rowcall",
        "grant references on table raw_crm.closed to role rowcall",
    )
    table = "{name: accounts, identifier: Accounts, quoting: {identifier: true}}"
    project.write("dbt/models/sources.yml", f"sources: [{{name: crm, schema: raw_crm, tables: [{table}]}}]")
    project.write(
        "dbt/models/marts/sales/live.sql",
        """select id from {{ source('crm', 'accounts') }} where not "_fivetran_deleted" """,
    )
    report = project.build()
    assert (report.built, report.failures) == (("live",), [])
    changed, [problem] = look(project)
    assert not changed and problem.startswith("raw_crm.closed cannot be read")
    with project.warehouse.read() as db:
        status = read_status(db, project.settings)
    assert ([table.rows for table in status.tables], status.attention) == ([1, 0], [f"crm: {problem}"])
    other_tool('update raw_crm."Accounts" set "_fivetran_deleted" = true')
    assert project.build().built == ("live",)
    assert project.rows("select * from sales.live") == []
