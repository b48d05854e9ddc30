"""What a dbt team does each week: backfills, freshness, artifacts, and taking one model back."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from rowcall.core.errors import SettingsError
from rowcall.operations.pause import set_pause
from rowcall.operations.rollback import roll_back
from rowcall.operations.status import read_alerts, read_status
from tests.support.adopted import Adopted, config

TABLE = config(materialized="table")
SHOP = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders, config: {event_time: day}}]}]",
    "models/orders.sql": TABLE + "select * from source(orders)",
    "models/total.sql": TABLE + "select sum(amount) * {{ var('rate', 1) }} as n from ref(orders)",
    "tests/positive.sql": "select * from ref(total) where n < 0",
}


def day(ago):
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None) - timedelta(days=ago)


def microbatch(begin):
    settings = {"incremental_strategy": "microbatch", "event_time": "day", "batch_size": "day"}
    return config(materialized="incremental", begin=f"{begin:%Y-%m-%d}", **settings)


@pytest.fixture
def team(tmp_path):
    def make(files=None, **settings):
        project = Adopted(tmp_path, SHOP | (files or {}), **settings)
        project.sql(f"create schema raw; create table raw.orders as select timestamp '{day(3)}' as day, 10 as amount")
        return project

    return make


def status(project):
    with project.warehouse.read() as db:
        return read_status(db, project.settings)


def test_a_backfill_passes_the_gate_or_leaves_no_trace(team):
    files = {
        "models/daily.sql": microbatch(day(3)) + "select day, sum(amount) as n from source(orders) group by 1",
        "tests/small.sql": "select * from ref(daily) where n > 1000",
    }
    project = team(files)
    project.build()
    project.sql(f"insert into raw.orders values ('{day(3)}', 5000)")
    assert project.build(event_times=(day(3), day(2))).failures
    project.sql("update raw.orders set amount = 100 where amount = 5000")
    assert not project.build().failures
    assert project.sql("select n from daily") == [(10,)]
    assert not project.build(event_times=(day(3), day(2))).failures
    assert project.sql("select n from daily") == [(110,)]


def test_variables_and_exclusions_hold_for_one_build_and_no_test_can_be_excluded(team):
    project = team()
    project.build()
    assert project.build(variables={"rate": 3}).built == ("total",)
    assert project.sql("from total") == [(30,)]
    assert project.build(variables={"rate": -1}, exclude="positive").failures
    project.sql("update raw.orders set amount = 20")
    assert project.build(exclude="orders").built == ("total",)
    assert project.sql("from total") == [(10,)]
    assert project.build().built == ("orders", "total")
    assert project.sql("from total") == [(20,)]


@pytest.mark.extended
def test_the_command_takes_dbts_flags_and_stores_no_variable_in_prefect(team, prefect):
    project = team()
    assert "Give both" in project.cli("build", "--event-time-start", "2024-01-01", exits=2).stderr
    assert "names with their values" in project.cli("build", "--vars", "rate", exits=2).stderr
    project.cli("build", "--vars", "{rate: 3, token: hunter2}")
    assert project.sql("from total") == [(30,)]
    stored = prefect.post("/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 10}).text
    assert "(hidden)" in stored and "hunter2" not in stored


@pytest.mark.parametrize(
    ("time", "is_followed"),
    [("seen_at + interval 1 day", True), ("max(seen_at) over (partition by id) + interval 1 day", False)],
)
def test_a_late_row_that_rowcall_loaded_has_its_batch_built_again_or_is_a_finding(project, time, is_followed):
    tables = {"events": {"files": "events*.csv", "columns": {"id": "integer", "seen_at": "timestamp"}}}
    project.configure(sources={"web": {"url": "in", "tables": tables}})
    project.write(
        "dbt/models/staging/_sources.yml", "sources: [{name: web, schema: raw_web, tables: [{name: events}]}]"
    )
    staged = f"select id, {time} as day from {{{{ source('web', 'events') }}}}"
    project.write("dbt/models/staging/stg_events.sql", config(event_time="day") + staged)
    project.write("dbt/models/marts/web/events.sql", microbatch(day(3)) + "select * from {{ ref('stg_events') }}")
    for id, ago in ((1, 1), (2, 4)):
        project.write(f"in/events_{id}.csv", f"id,seen_at\n{id},{day(ago)}\n")
        project.load("web")
        report = project.build()
    assert project.rows("select id from web.events order by 1") == ([(1,), (2,)] if is_followed else [(1,)])
    assert [finding.check for finding in report.findings] == ([] if is_followed else ["incremental_drift"])


def test_a_stale_source_needs_attention_and_holds_nothing_back_also_when_nothing_is_built(team):
    rule = (
        "{loaded_at_field: day, freshness: {warn_after: {count: 1, period: day}, error_after: {count: 5, period: day}}}"
    )
    project = team({"models/sources.yml": f"sources: [{{name: raw, tables: [{{name: orders, config: {rule}}}]}}]"})
    report = project.build()
    assert [warning.message for warning in report.warnings] == [
        "raw.orders is stale: its newest row is 3 days old, and its `warn_after` is 24 hours."
    ]
    assert (status(project).attention, project.dbt("source", "freshness")) == ([], True)

    project.sql(f"update raw.orders set day = '{day(6)}'")
    assert not project.build().failures
    idle = project.build()
    assert (idle.built, ["6 days old" in warning.message for warning in idle.warnings]) == ((), [True])
    found = status(project)
    assert (len(found.attention), [(s.name, s.freshness) for s in found.dbt_sources]) == (1, [("raw.orders", "error")])
    with project.warehouse.read() as db:
        assert [(alert.alert, alert.subject) for alert in read_alerts(db, project.settings)] == [
            ("overdue", "raw.orders")
        ]

    from dbt.artifacts.schemas.freshness import FreshnessExecutionResultArtifact

    [ours] = FreshnessExecutionResultArtifact.read_and_check_versions(
        str(project.folder / "target/sources.json")
    ).results
    assert not project.dbt("source", "freshness")
    [theirs] = json.loads((project.folder / "target/sources.json").read_text())["results"]
    assert (ours.status, ours.max_loaded_at.isoformat()) == (theirs["status"], theirs["max_loaded_at"])


def test_a_test_that_reads_the_clock_runs_in_every_build(team):
    project = team({"tests/recent.sql": "select * from ref(orders) where day < current_date - interval 10 day"})
    project.build()
    again = project.build()
    assert (again.built, again.tests_passed) == ((), 1)


def test_dbt_can_select_by_the_artifacts_and_they_name_no_working_copy(team, tmp_path):
    from dbt.cli.main import dbtRunner

    project = team({"models/last.sql": TABLE + "select * from ref(total)"})
    project.sql("update raw.orders set amount = -1")
    project.build()
    state = (project.folder / "target").rename(tmp_path / "state")
    assert [path.name for path in state.iterdir() if "rowcall_work" in path.read_text()] == []
    project.edit("models/orders.sql", TABLE + "select day, amount from source(orders)")

    def selected(selector):
        places = ["--project-dir", str(project.folder), "--profiles-dir", str(project.folder), "--state", str(state)]
        return (
            dbtRunner()
            .invoke(["ls", "--select", selector, "--output", "name", "--log-level-file", "none", *places])
            .result
        )

    assert selected("state:modified,resource_type:model") == ["orders"]
    assert (selected("result:fail"), selected("result:skipped")) == (["positive"], ["last"])
    assert project.value("select seconds > 0 from rowcall.nodes where name = 'orders'")


def test_one_model_goes_back_with_what_lies_below_it_and_stays_until_it_is_resumed(team):
    project = team({"models/other.sql": TABLE + "select max(amount) as n from source(orders)"})

    def build(amount):
        project.sql(f"update raw.orders set amount = {amount}")
        assert not project.build().failures
        return seen()

    def seen():
        return project.sql("select amount, total.n, other.n from orders, total, other")[0]

    for amount in (1, 2, 3):
        build(amount)
    roll_back(project.settings, "orders")
    assert seen() == (2, 2, 3)
    roll_back(project.settings, "orders")
    assert build(4) == (1, 1, 4)
    with pytest.raises(SettingsError, match="No earlier publication of orders"):
        roll_back(project.settings, "orders")
    set_pause(project.settings, "orders", is_paused=False)
    assert build(4) == (4, 4, 4)


def test_in_warn_mode_a_finding_holds_nothing_back_and_a_null_key_never_does(team):
    joined = "select o.amount, c.name from raw.buys as o join raw.customers as c on o.customer_id = c.customer_id"
    project = team(
        {
            "models/joined.sql": TABLE
            + joined.replace("raw.buys", "source(buys)").replace("raw.customers", "source(customers)")
        }
    )
    project.edit(
        "models/sources.yml", "sources: [{name: raw, tables: [{name: orders}, {name: buys}, {name: customers}]}]"
    )
    project.sql("create table raw.customers as select range as customer_id, 'a' as name from range(5)")
    project.sql("create table raw.buys as select range as amount, range % 5 as customer_id from range(50)")
    project.build()

    def severities():
        return [(finding.check, finding.severity) for finding in project.build().findings]

    project.sql("insert into raw.buys values (1, null)")
    assert severities() == [("join_drops_rows", "warning")]
    project.sql("insert into raw.buys values (1, 77), (2, 1)")
    assert severities() == [("join_drops_rows", "error")]
    project.configure(audit={"mode": "warn"})
    assert (severities(), project.sql("select count(*) from joined")) == ([("join_drops_rows", "warning")], [(51,)])
    project.configure(audit={"mode": "hold"})
    assert severities() == [("join_drops_rows", "error")]


def test_many_joins_that_match_nothing_among_a_few_rows_are_one_warning(team):
    join = TABLE + "select a.amount, b.day from ref(orders) as a left join ref(orders) as b on a.amount = b.amount + 1"
    project = team({f"models/joined_{number}.sql": join for number in range(5)})
    [finding] = project.build().findings
    assert (finding.subject, finding.summary[:14]) == ("nearly empty sources", "5 outer joins ")
    assert [each.subject for each in status(project).findings] == ["nearly empty sources"]
    project.sql("insert into raw.orders select now(), 10 * range from range(100)")
    assert len(project.build().findings) == 5
