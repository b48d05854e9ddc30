"""Postgres to Snowflake: the chinook pipeline, and the changes that it does not have."""

import json
import os

import pytest

from rowcall.demo.chinook import fill_store
from tests.support.chinook import check_first_build, check_history, check_two_prices, run
from tests.support.postgres import postgres, postgres_cluster, sync  # noqa: F401
from tests.support.project import TestProject

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]


@pytest.mark.slow
def test_the_store_through_changes(snowflake, postgres, tmp_path):  # noqa: F811
    fill_store(postgres.url)
    os.environ["CHINOOK_URL"] = postgres.url
    project = snowflake.use(TestProject(tmp_path, examples=True))
    run(project)
    check_first_build(project, postgres)
    check_history(project, postgres)
    check_two_prices(project, postgres)


def test_large_values_a_narrower_key_and_a_table_without_one(snowflake, postgres, project):  # noqa: F811
    snowflake.use(project).configure(sources={"app": {"url": postgres.url}})
    postgres.run(
        """create table t (id int, n int, big text, list int[], primary key (id, n)); create table u (v text);
        alter table t alter big set storage external;
        insert into t values (1, 1, repeat('x', 5000), '{1}'), (1, 2, '', null); insert into u values ('a'), ('a')"""
    )
    sync(project)
    postgres.run("delete from t where n = 2; alter table t drop constraint t_pkey, add primary key (id)")
    sync(project)
    postgres.run("update t set list = '{1,2}'; drop table u")
    sync(project)
    ((n, big, items),) = project.rows("select n, big, list from raw_app.t where not _fivetran_deleted")
    assert (n, big, json.loads(items)) == (1, "x" * 5000, [1, 2])
    assert project.rows("select v, _fivetran_deleted from raw_app.u") == [("a", True), ("a", True)]
