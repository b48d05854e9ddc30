"""`rowcall check --trial`, whose statements are also those that a second grammar parses."""

from contextlib import closing

import pytest

from rowcall.core.errors import RowcallError
from rowcall.operations.trial.run import run_trial
from tests.support.second_grammar import refused

pytestmark = pytest.mark.snowflake


def schemas(snowflake, suffix=""):
    query = f"select schema_name from {snowflake.name}{suffix}.information_schema.schemata"
    with closing(snowflake.connect("ACCOUNTADMIN")) as connection, connection.run(query) as cursor:
        return [name for (name,) in cursor.fetchall()]


@pytest.mark.extended
def test_the_trial_passes_in_its_own_database_with_statements_that_a_second_grammar_takes(project, snowflake):
    snowflake.add_trial_database()
    snowflake.set_parameters(
        DATE_INPUT_FORMAT="DD/MM/YYYY",
        DATE_OUTPUT_FORMAT="DD/MM/YYYY",
        TIMESTAMP_INPUT_FORMAT="DD/MM/YYYY HH24:MI",
        TIMESTAMP_NTZ_OUTPUT_FORMAT="DD/MM/YYYY HH24:MI",
    )
    results = list(run_trial(snowflake.use(project).settings))
    assert not (failed := [result for result in results if result.problems]), failed[0].problems[0]
    assert [result.subject for result in results[-2:]] == ["write Delta tables", "clean up"]
    assert snowflake.unparsable() == {}
    assert schemas(snowflake) == schemas(snowflake, "_TRIAL") == []


def test_the_second_grammar_refuses_what_only_duckdb_takes():
    assert len(refused(["select 1", "from t select 1", "create table t as from u"])) == 2


@pytest.mark.extended
def test_a_failing_trial_cleans_up_and_names_nothing_of_the_account(project, snowflake):
    snowflake.add_trial_database()
    names = f"{snowflake.name}_TRIAL.ROWCALL on ROWCALL_WH of acme-emulator, XY12345, from 10.1.2.3 with {project.root}"
    snowflake.fail("^copy into", 1003, f"SQL compilation error: no such option for {names}")
    output = snowflake.use(project).cli("check", "--trial", exits=1).stdout
    assert " ".join(output.split()).endswith(
        "no such option for <database>.ROWCALL on <warehouse> of <organization>-<account>, <account locator>, from "
        "<address> with <project> Not tried: 11 steps. ok clean up"
    )
    assert schemas(snowflake) == schemas(snowflake, "_TRIAL") == []


def test_a_trial_takes_no_database_that_is_in_use_but_clears_what_a_killed_one_has_left(project, snowflake):
    warehouse, database = snowflake.use(project).warehouse, f"{snowflake.name}_TRIAL"
    with pytest.raises(RowcallError, match=f"create database if not exists {database};"), warehouse.scratch():
        pass
    snowflake.add_trial_database()
    snowflake.administer("use role rowcall", f"create schema {database}.rowcall")
    with pytest.raises(RowcallError, match="that is in use"), warehouse.scratch():
        pass
    assert schemas(snowflake, "_TRIAL") == ["ROWCALL"]
    snowflake.administer("use role rowcall", f"create schema {database}.trial_in_progress")
    with warehouse.scratch():
        assert schemas(snowflake, "_TRIAL") == ["TRIAL_IN_PROGRESS"]


def test_a_role_that_may_create_the_database_drops_it_again(project, snowflake):
    with snowflake.use(project, user="ADMIN", role="SYSADMIN").warehouse.scratch():
        assert schemas(snowflake, "_TRIAL") == ["TRIAL_IN_PROGRESS"]
    with pytest.raises(RowcallError, match="does not exist"):
        schemas(snowflake, "_TRIAL")
