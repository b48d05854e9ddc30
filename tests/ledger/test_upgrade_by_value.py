"""A warehouse that 0.2.0's own code made: a sound one opens whole, and one that its hash has damaged is found out."""

import pytest

from rowcall.core.errors import RowcallError
from rowcall.operations.history import read_history
from rowcall.operations.rollback import roll_back
from tests.support.adopted import config
from tests.support.lakehouse import Lake
from tests.support.orders import CORRECT, FILL, LARGE, PAY, SPOIL, TABLE, Team
from tests.support.project import TestProject

pytestmark = pytest.mark.extended
ORDERS, RAW = "from orders order by order_no", "from raw.orders order by order_no"
STEPS = """
from rowcall.config.read import read_project
from rowcall.lakehouse.update import update_lakehouse
from rowcall.ledger.connect import open_warehouse
from rowcall.transform.build import build

project = read_project()
for sql in {!r}:
    with open_warehouse(project).write_by_hand() as db:
        db.execute(sql)
    build(project)
    update_lakehouse(project)
"""


def made_by(release, root, files, *steps):
    team = Team(root, files)
    lake = Lake(team)
    release.python(STEPS.format(steps), root)
    return team, lake


def publications(project):
    with project.warehouse.read() as db:
        return [(each.id, each.tables) for each in read_history(db)]


def test_a_sound_warehouse_opens_whole_with_its_publications_and_rollback(released_0_2, tmp_path):
    past = config(unique_key="status", strategy="check", check_cols="all") + "from ref(counts)"
    files = LARGE | {
        "models/counts.sql": TABLE + "select status, count(*) as n from ref(orders) group by 1",
        "models/shown.sql": "from ref(counts)",
        "snapshots/past.sql": f"{{% snapshot past %}}{past}{{% endsnapshot %}}",
    }
    more = "insert into raw.orders values ('{}', 'open', 1, {})"
    team, lake = made_by(released_0_2, tmp_path, files, FILL, more.format("A", 1), more.format("B", 2))
    seen = team.seen()
    report = team.build()
    assert (report.failures, report.warnings, report.notes, team.attention()) == ([], (), (), [])
    assert [(id, tables["orders"]) for id, tables in publications(team)] == [(3, 104_002), (2, 104_001), (1, 104_000)]
    assert (team.seen(), team.readers(ORDERS)) == (seen, team.sql(RAW))

    assert not team.after(PAY.replace("batch = 1", "batch = 3")).failures
    assert team.sql(ORDERS) == team.readers(ORDERS) == team.sql(RAW)
    roll_back(team.settings, "main", 2)
    assert team.readers("select status, n, (select max(order_no) from orders) from shown") == [("open", 104_001, "A")]
    lake.update()
    lake.require_equal("main.orders", "main.counts")


def test_what_is_still_there_is_repaired(released_0_2, tmp_path):
    stock = TABLE + "select invoice, sum(qty) as stock from source(fees) group by 1"
    fees = "create table raw.fees as select '20240113-0000000' as invoice, 0 as qty, 0 as visit"
    files = LARGE | {
        "models/stock.sql": stock,
        "models/invoices.sql": TABLE + "select invoice from source(fees)",
        "models/days.sql": config(materialized="incremental", unique_key="one")
        + "select 1 as one, invoice from source(fees)",
    }
    changes = "update raw.fees set invoice = '20240118-0000005', qty = -1"
    team, lake = made_by(released_0_2, tmp_path, files, f"{FILL}; {fees}", f"{PAY}; {changes}")
    invoices = "from invoices union select invoice from days union select invoice from stock"
    assert len(team.readers(ORDERS)) < 104_000 and len(team.readers(invoices)) == 2

    report = team.build()
    assert (report.failures, report.warnings, team.attention()) == ([], (), [])
    assert report.notes[0].startswith("The upgrade repaired kept versions of rowcall_work_main.orders")
    assert team.sql(ORDERS) == team.readers(ORDERS) == team.sql(RAW)
    assert team.sql(invoices) == team.readers(invoices) == [("20240118-0000005",)]
    lake.update()
    lake.require_equal()
    assert team.build().notes == ()
    roll_back(team.settings, "main", 2)
    assert team.readers(ORDERS) == team.sql(RAW)


def test_a_working_copy_that_was_restored_without_some_rows_gets_them_back(released_0_2, tmp_path):
    team, _ = made_by(released_0_2, tmp_path, LARGE, FILL, PAY, SPOIL)
    assert team.sql("select count(*) from rowcall_work_main.orders") < [(104_000,)]
    report = team.after(CORRECT)
    assert (report.failures, report.warnings, team.attention()) == ([], (), [])
    assert team.sql(ORDERS) == team.readers(ORDERS) == team.sql(RAW)


@pytest.mark.parametrize("later_builds", [0, pytest.param(6, id="the versions that show it are gone")])
def test_a_model_that_has_lost_rows_is_named_with_the_command_that_restores_it(released_0_2, tmp_path, later_builds):
    later = [f"insert into raw.orders values ('Y{n}', 'open', 1, {4 + n})" for n in range(later_builds)]
    team, _ = made_by(released_0_2, tmp_path, LARGE, FILL, PAY, SPOIL, CORRECT, *later)
    assert len(team.sql(ORDERS)) < 104_000
    report, command = team.build(), "`rowcall build --select orders --full-refresh`"
    assert report.findings[0].is_error and command in report.findings[0].advice
    [loss] = report.losses
    assert "orders may have lost rows" in loss and command in loss and loss in report.failures
    assert loss in team.attention() and loss in team.build().notes

    assert not team.build(select="orders", full_refresh=True).failures
    assert (team.sql(ORDERS), team.readers(ORDERS), team.attention()) == (team.sql(RAW), team.sql(RAW), [])


def test_a_number_that_was_used_twice_gives_no_table_the_rows_of_another(released_0_2, tmp_path):
    files = {f"models/{name}.sql": TABLE + f"select '{name}' as v, n from source(fees)" for name in "ab"}
    start = "create schema raw; create table raw.fees as select 1 as n"
    lose = "drop table if exists rowcall_kept.a_2; drop table if exists rowcall_kept.b_2; update raw.fees set n = 2"
    team, _ = made_by(released_0_2, tmp_path, {"models/sources.yml": LARGE["models/sources.yml"], **files}, start, lose)
    with pytest.raises(RowcallError, match="No earlier publication"):
        roll_back(team.settings, "main")
    assert team.sql("from a union all from b") == [("a", 2), ("b", 2)]


ERASE = """
from rowcall.config.read import read_project
from rowcall.operations.erase.run import erase, prepare
from rowcall.sources.files.load import load_files

project = read_project()
load_files(project, "s")
assert erase(project, prepare(project, "s.b", "email=ann@example.org")).left
"""


def test_an_erasure_stays_in_force_frees_its_key_and_needs_attention_if_it_was_unfinished(released_0_2, tmp_path):
    project = released_0_2.init(tmp_path / "project")
    tables = {"b": {"files": "*.csv", "key": ["room"]}}
    project.configure(sources={"s": {"url": "in", "quiet_period": "0s", "tables": tables}})
    project.write("in/1.csv", "room,email\n1,ann@old.example\n2,bo@example.org\n")
    project.write("in/2.csv", "room,email\n1,ann@example.org\n")
    project.write(".rowcall/notes.txt", "ann@example.org")
    released_0_2.python(ERASE, project.root)
    project.load("s", resync=[])
    assert project.rows("select email from raw_s.b") == [("bo@example.org",)]
    project.write("in/3.csv", "room,email\n1,zed@example.org\n3,ANN@example.org\n")
    project.load("s")
    assert project.rows("select email from raw_s.b order by room") == [("zed@example.org",), ("bo@example.org",)]
    assert "`rowcall erase s.b --accept`" in Team.attention(project)[0]


@pytest.mark.snowflake
def test_on_snowflake_nothing_is_taken_for_a_change_by_hand(released_0_2, tmp_path, snowflake):
    project = snowflake.use(TestProject(tmp_path / "project"))
    project.write("dbt/models/marts/sales/log.sql", config(materialized="incremental") + "select 1 as n")
    snowflake.rewrite(r"hash_agg\(\*\) from (.*)", r"cast(sum(hash(n)) as varchar) from \1")
    build = "from rowcall.config.read import read_project; from rowcall.transform.build import build\n"
    released_0_2.python(build + "for _ in 'ab': assert not build(read_project(), select='log').failures", project.root)
    report = project.build()
    assert (report.built, report.warnings, report.notes) == (("log",), (), ())  # An upgrade builds each model once.
    assert publications(project) == [(3, {"log": 3}), (2, {"log": 2}), (1, {"log": 1})]
    roll_back(project.settings, "sales", 1)
    assert project.rows("select n from sales.log") == [(1,)]
