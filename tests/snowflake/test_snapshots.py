"""History is kept in permanent tables, which have Fail-safe."""

import pytest

from rowcall.dbt_project.project import DbtProject
from rowcall.transform.dbt_session import parse

pytestmark = pytest.mark.snowflake

SNAPSHOT = """{{% snapshot {0} %}}
{{{{ config(unique_key='id', strategy='check', check_cols='all'{1}) }}}}
select 1 as id, 'ada@x' as email
{{% endsnapshot %}}"""


def transient(project):
    where = "is_transient = 'YES' and table_schema = 'HISTORY'"
    rows = project.rows(f"select table_name from information_schema.tables where {where}")
    return {name.lower() for (name,) in rows if "__" not in name}


@pytest.mark.parametrize("setting", ["+transient: false", ""], ids=["new project", "made by 0.1.0"])
def test_a_build_leaves_snapshots_permanent(project, snowflake, setting):
    settings = project.root / "dbt/dbt_project.yml"
    settings.write_text(settings.read_text().replace("+transient: false", setting))
    snowflake.use(project).write("dbt/snapshots/people.sql", SNAPSHOT.format("people", ""))
    assert project.build().built == ("people",)
    assert transient(project) == set()


def test_a_transient_snapshot_becomes_permanent_with_its_rows_and_policies_unless_it_asks_not_to(project, snowflake):
    from rowcall.transform.snapshots import make_snapshots_permanent

    settings = snowflake.use(project).root / "dbt/dbt_project.yml"
    settings.write_text(settings.read_text().replace("+transient: false", ""))  # As release 0.1.0 wrote it.
    project.write("dbt/snapshots/people.sql", SNAPSHOT.format("people", ", transient=true"))
    project.write("dbt/snapshots/cheap.sql", SNAPSHOT.format("cheap", ", transient=true"))
    project.build()
    project.write("dbt/snapshots/people.sql", SNAPSHOT.format("people", ""))
    snowflake.administer(
        "create schema policies",
        "create masking policy policies.email as (v varchar) returns varchar -> v",
        "alter table history.people modify column email set masking policy policies.email",
    )
    history, graph = (
        project.rows("select * from history.people"),
        parse(project.settings, DbtProject.of(project.settings), project.warehouse),
    )
    with project.warehouse.write() as db:
        [warning] = make_snapshots_permanent(db, graph)
        assert "still transient" in warning.message and "grant apply" in warning.message
        snowflake.administer(
            "grant usage on schema policies to role rowcall",
            "grant apply on masking policy policies.email to role rowcall",
        )
        assert make_snapshots_permanent(db, graph) == []
    assert (transient(project), project.rows("select * from history.people")) == ({"cheap"}, history)
    assert "MASKING POLICY" in project.value("select get_ddl('table', 'history.people')")
