"""DDL, which the log does not carry, and tables that the log cannot follow."""

import pytest

from rowcall.core.errors import RowcallError, SettingsError


def test_a_new_table_and_another_schema(simple):
    simple.run(
        """create table "OrderLines" ("lineId" int primary key); insert into "OrderLines" values (1);
        create schema "EU"; create table "EU".t (id int primary key); insert into "EU".t values (7)"""
    )
    simple.configure(schemas=["public", "EU"])
    assert list(map(str, simple.sync().changed)) == ["raw_app_eu.t", "raw_app.order_lines"]
    simple.follow('insert into "OrderLines" values (2)')
    assert simple.live("order_lines", "line_id") == [(1,), (2,)]


def test_a_new_column_has_its_default_on_old_rows_and_its_later_values(simple):
    simple.run("alter table t add flag text default 'old', add n int")
    simple.run("update t set n = id * 10")
    assert "read again" in simple.sync().notes[0]
    assert simple.live() == [(1, "a", "old", 10), (2, "b", "old", 20), (3, "c", "old", 30)]


def test_a_dropped_column_keeps_its_data_and_a_renamed_one_goes_on(simple):
    simple.run("alter table t rename v to w")
    assert "no longer has v" in simple.sync().notes[1]
    simple.follow("update t set w = 'B' where id = 2")
    before = simple.synced()
    simple.run("alter table t drop w")
    simple.sync()
    assert simple.synced() == before
    simple.follow("insert into t values (4); update t set id = id")
    assert simple.live() == [(1, "a", "a"), (2, "b", "B"), (3, "c", "c"), (4, None, None)]


def test_ddl_that_rewrites_values_without_a_word_in_the_log(app):
    app.run(
        """create type mood as enum ('sad', 'glad'); create table t (id int primary key, n text, m mood);
        insert into t values (1, '5', 'sad')"""
    )
    app.sync()
    for statement, expected in [
        ("alter table t alter n type int using n::int", (1, 5, "sad")),
        ("alter table t alter n type int using n + 1", (1, 6, "sad")),
        ("alter type mood rename value 'sad' to 'blue'", (1, 6, "blue")),
        ("alter table t drop n; alter table t add n int", (1, None, "blue")),
    ]:
        app.run(statement)
        app.sync()
        assert app.live() == [expected]


@pytest.mark.parametrize("identity", ["default", "nothing"])
def test_harmless_ddl_reads_no_table_again(app, identity):
    app.run(
        f"""create type mood as enum ('sad'); create table t (id int primary key, v varchar(5), m mood);
        alter table t replica identity {identity}; insert into t values (1, 'a', 'sad'), (2, 'b', 'sad')"""
    )
    app.configure(history=True)
    app.sync()
    for statement in (
        "alter table t alter v set default 'd', alter v set not null, alter v set statistics 5",
        "reindex table concurrently t",
        "alter type mood add value 'glad' before 'sad'",
        "alter table t alter v type varchar(9)",
        "alter table t add n int",
    ):
        app.run(statement)
    assert [load.rows_read for load in app.follow("select").tables] == [0]
    assert app.live() == [(1, "a", "sad", None), (2, "b", "sad", None)]
    assert app.project.value("select count(*) filter (n is null) from raw_app.t__history") == 2


def test_rows_that_are_written_around_harmless_ddl_have_their_present_values(app):
    app.run(
        """create type mood as enum ('sad'); create table t (id int primary key, a text, b text, m mood);
        insert into t select n, 'a', 'b', 'sad' from generate_series(1, 4) as n"""
    )
    app.sync()
    for statement in (
        "update t set a = 'A' where id = 1; alter table t add x int; update t set x = 1 where id = 2",
        "alter table t drop x; alter table t add x int; alter table t add y int; update t set y = 1 where id = 3",
        "alter table t rename y to z; alter type mood add value 'glad'",
        "update t set m = 'glad' where id = 3; alter type mood rename value 'glad' to 'merry'",
    ):
        app.run(statement)
    assert [load.rows_read for load in app.follow("select").tables] == [4]
    assert app.live() == app.database.rows("select * from t order by id")


def test_a_new_column_whose_old_rows_are_not_null_has_its_table_read(app):
    app.configure(tables={"t": {"exclude_columns": ["hidden"]}})
    app.run("create table t (id int primary key, old int, hidden int); insert into t values (1, 1, 1)")
    app.sync()
    app.configure()
    for statement, columns in (
        ("select", "hidden"),
        ("alter table t add a int default 1; alter table t alter a drop default", "a"),
        ("alter table t add b int default 1 + floor(random() / 2); alter table t alter b drop default", "b"),
        ("alter table t add c serial", "c"),
        ("alter table t drop old", "id"),
        ("alter table t add old int", "old"),
    ):
        app.run(statement)
        assert "was read again" in app.sync().notes[0]
        assert app.live(columns=columns) == app.database.rows(f"select {columns} from t")


def test_a_column_that_came_and_went_between_syncs_costs_no_reread(simple):
    simple.follow("alter table t add x int; update t set x = 1, v = 'z' where id = 1; alter table t drop x")
    assert simple.live() == [(1, "z"), (2, "b"), (3, "c")]


def test_a_narrower_key_does_not_revive_the_rows_that_now_share_it(app):
    app.run("create table t (id int, n int, primary key (id, n)); insert into t values (1, 1), (1, 2), (1, 3)")
    app.sync()
    app.run("delete from t where n > 1; alter table t drop constraint t_pkey, add primary key (id)")
    app.sync()
    app.follow("update t set n = 9")
    assert app.live(columns="id, n") == [(1, 9)]
    assert len(app.deleted()) == 2


def test_a_dropped_table_is_deleted_and_one_left_out_stays(simple):
    simple.run("create table u (id int primary key); insert into u values (1)")
    simple.sync()
    simple.configure(tables={"t": None})
    simple.follow("insert into u values (2)")
    assert simple.live("u") == [(1,)]
    assert simple.database.rows("select tablename from pg_publication_tables") == [("t",)]
    simple.configure()
    simple.run("drop table t")
    simple.sync()
    assert (simple.live(), len(simple.deleted()), simple.live("u")) == ([], 3, [(1,), (2,)])
    assert not simple.sync().tables


def test_an_empty_database_deletes_nothing(simple):
    simple.run("drop table t")
    with pytest.raises(RowcallError, match="has no table"):
        simple.sync()
    assert len(simple.live()) == 3


@pytest.mark.parametrize(
    "definition",
    [
        "table t (id int, v text)",
        "table t (id int primary key deferrable, v text)",
        "unlogged table t (id int primary key, v text)",
        "table t (id int primary key, v text); alter table t replica identity nothing",
        "table t (id int, v text) partition by list (id); create table p partition of t default",
    ],
)
def test_a_table_without_an_identity_is_compared_and_never_published(app, definition):
    app.run(f"create {definition}; insert into t values (1, 'a'), (2, 'b'), (3, 'c')")
    assert "scans it" in app.sync().notes[0]
    before = app.synced()
    app.follow("update t set v = 'B' where id = 2; delete from t where id = 3")
    assert app.live(columns="id, v") == [(1, "a"), (2, "B")]
    assert app.synced()[1] == before[1]
    assert app.database.rows("select * from pg_publication_tables") == []
    assert not app.sync().tables


def test_equal_rows_without_a_key_are_all_kept(app):
    app.run("create table t (v text); insert into t values ('a'), ('a'), ('a'), (null)")
    app.sync()
    app.follow("delete from t where ctid = '(0,1)'")
    assert app.live(columns="v") == [("a",), ("a",), (None,)]
    assert app.project.value("select count(distinct _fivetran_id) from raw_app.t") == 4


def test_a_table_that_loses_its_key_leaves_the_publication(simple):
    simple.run("alter table t drop constraint t_pkey")
    simple.sync()
    simple.follow("update t set v = 'z'")
    assert simple.live(columns="id, v") == [(1, "z"), (2, "z"), (3, "z")]


def test_excluded_columns_are_stored_nowhere(app):
    app.run("""create table t (id int primary key, "passwordHash" text); insert into t values (1, 'hunter1')""")
    app.configure(tables={"t": {"exclude_columns": ["password_hash"]}})
    app.sync()
    app.follow("insert into t values (2, 'hunter2')")
    app.run("""alter table t rename "passwordHash" to old""")
    assert "give its new name" in app.problems()
    app.run("""alter table t add "passwordHash" text""")
    assert "is now named old" in app.problems()
    app.configure(tables={"t": {"exclude_columns": ["password_hash", "old"]}})
    app.sync()
    assert app.live() == [(1,), (2,)]
    files = [path for path in app.project.root.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter" in path.read_bytes()]


def test_a_column_that_is_excluded_later_is_removed(simple):
    simple.configure(tables={"public.t": {"exclude_columns": ["v"]}})
    simple.sync()
    assert simple.live() == [(1,), (2,), (3,)]


def test_a_table_with_a_problem_holds_up_no_other_and_catches_up(simple):
    simple.run("""create table u (id int primary key); insert into u values (1)""")
    simple.sync()
    simple.run("""alter table u add "ID" int; insert into u values (2); delete from t where id > 1""")
    assert "would both become id" in simple.problems()
    assert simple.live() == [(1, "a")]
    simple.run('alter table u drop "ID"')
    simple.sync()
    assert simple.live("u") == [(1,), (2,)]
    with pytest.raises(SettingsError, match="no table nope"):
        simple.sync(resync=["nope"])
