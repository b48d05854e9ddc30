"""A source's `schema`: where its raw tables are, and what happens when that changes."""

import pytest

from rowcall.core.errors import RowcallError
from rowcall.ledger import tables as ledger
from rowcall.sources.files.load import due_loads
from tests.support.snowflake import snowflake  # noqa: F401


def use(project, **settings):
    project.configure(sources={"shop": {"url": "landing", "tables": {"t": {"files": "*.csv"}}, **settings}})


@pytest.mark.parametrize("on", ["duckdb", pytest.param("snowflake", marks=pytest.mark.snowflake)])
def test_a_new_schema_takes_the_rows_along_even_if_their_files_are_gone_and_the_move_is_cut_off(project, request, on):
    if on == "snowflake":
        request.getfixturevalue("snowflake").use(project)
    use(project)
    project.write("landing/1.csv", "id\n1\n")
    project.load("shop")
    (project.root / "landing/1.csv").unlink()
    project.write("landing/2.csv", "id\n2\n")
    use(project, schema="Raw")
    assert [due.reason for due in due_loads(project.settings, "shop")] == [
        "it moves from raw_shop.t, and then takes what is new"
    ]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(ledger, "record_move", None)
        project.load("shop")
    assert not project.load("shop").failures
    assert project.rows("select id from raw.t order by id") == [("1",), ("2",)]
    with project.warehouse.read() as db:
        assert [str(table) for table in db.relations() if table.name == "t"] == ["raw.t"]
        assert list(map(str, ledger.read_tables(db))) == ["raw.t"]


@pytest.mark.parametrize("was_loaded_beside_it", [False, True])
def test_another_tools_table_is_left_alone_until_it_is_renamed(project, was_loaded_beside_it):
    project.rows("create schema fivetran; create table fivetran.t as select 'theirs' as id")
    project.configure(sources={"shop": {"external": True, "schemas": ["fivetran"]}})
    project.build()
    project.write("landing/1.csv", "id\n1\n")
    if was_loaded_beside_it:
        use(project)
        project.load("shop")
    use(project, schema="fivetran")
    try:
        [problem] = project.load("shop").failures
    except RowcallError as error:
        problem = str(error)
    assert "rename its table" in problem and project.rows("from fivetran.t") == [("theirs",)]

    project.rows("alter table fivetran.t rename to t_before")
    assert not project.load("shop").failures
    project.write("landing/2.csv", "id\n2\n")
    assert not project.load("shop").failures
    assert project.rows("select id from fivetran.t order by id") == [("1",), ("2",)]
