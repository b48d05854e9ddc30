"""The commands as a user types them, on a real Prefect server."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import jsonschema
import yaml

from rowcall.config import schema
from rowcall.scaffold.template import template_root
from tests.support import forks
from tests.support.own_dbt import plain_dbt
from tests.support.project import TestProject, eventually, rowcall

SECRET = "row-value-4711"


def test_a_load_and_a_build_that_go_wrong_say_why_and_leak_no_row(project, prefect):
    table = {"files": "orders*.csv", "key": ["id"], "columns": {"id": "integer"}, "expect_every": "1d"}
    project.configure(sources={"leaky": {"url": "landing", "tables": {"orders": table}}})
    project.write("dbt/models/sources.yml", "sources: [{name: leaky, schema: raw_leaky, tables: [{name: orders}]}]")
    project.write(
        "dbt/models/marts/sales/totals.sql", "select total::int as total from {{ source('leaky', 'orders') }}"
    )
    project.write("landing/orders.csv", f"id,total\n1,{SECRET}\n")
    project.write("landing/orders2.csv", f"id,total\n=cmd|{SECRET};=1,2\n")
    project.write("landing/stray.csv", "a\n")
    project.write("landing/_SUCCESS", "")

    began = datetime.now(UTC).isoformat()
    printed = project.cli("run", exits=1).stdout
    assert "orders2.csv is refused: 1 of its 1 row is bad (at line 2: id: not a valid integer)" in printed
    assert "Held back sales: model totals failed" in printed
    status = project.cli_json("status", exits=1)
    [orders] = status["tables"]
    assert (orders["rows"], orders["quarantined"], orders["held_back"], orders["overdue"]) == (1, 1, ["sales"], False)
    assert [file["file"] for file in status["unmatched_files"]] == ["stray.csv"]

    def alerts():
        wanted = {"event": {"prefix": ["rowcall.alert"]}, "occurred": {"since": began}}
        events = prefect.post("/events/filter", json={"filter": wanted}).json()["events"]
        return {"rowcall.alert.file-refused", "rowcall.alert.held-back"} <= {e["event"] for e in events} and events

    # The server is shared with other tests.
    ours = {"flow_runs": {"expected_start_time": {"after_": began}}}
    runs, artifacts = (prefect.post(f"/{kind}/filter", json=ours).json() for kind in ("flow_runs", "artifacts"))
    tasks = eventually(
        lambda: [t for t in prefect.post("/task_runs/filter", json=ours).json() if "totals" in t["name"]]
    )
    logs = prefect.post("/logs/filter", json={"logs": {"timestamp": {"after_": began}}}).json()
    told = json.dumps([eventually(alerts), runs, artifacts, tasks, logs])
    assert "Conversion Error" in json.dumps(logs)
    assert SECRET not in told
    assert {run["name"]: run["state_type"] for run in runs} == dict.fromkeys(
        ["load leaky", "transform", "dbt marts"], "FAILED"
    )
    assert [task["name"] for task in tasks] == ["model totals"]

    assert [row["rows"] for row in project.cli_json("quarantine")] == [1]
    project.cli("quarantine", "leaky.orders", "--export", "bad.csv")
    with (project.root / "bad.csv").open(encoding="utf-8-sig") as file:
        assert [row["record"] for row in csv.DictReader(file)] == [f"'=cmd|{SECRET};'=1,2"]

    project.write("landing/orders.csv", "id,total\n1,5\n")
    project.write("landing/orders2.csv", "id,total\n2,7\n")
    assert "Published sales: totals (2)" in project.cli("run").stdout
    assert project.cli_json("query", "select sum(total) as Total, 0.10::decimal(3,2) as d from sales.totals") == [
        {"total": 12, "d": 0.1}
    ]
    assert project.cli_json("quarantine") == []
    [untaken] = project.cli_json("status", exits=1)["attention"]
    assert "No table of leaky takes 1 file: stray.csv" in untaken
    (project.root / "landing/stray.csv").unlink()
    project.cli("load")
    assert project.cli_json("status")["attention"] == []


def test_commands_and_flows_at_once_take_turns(project, prefect):
    project.configure(sources={"shop": {"url": "landing", "tables": {"t": {"files": "*.csv"}}}})
    for number in range(20):
        project.write(f"landing/{number}.csv", f"v\n{number}\n")
    with ThreadPoolExecutor() as pool:
        by_hand = pool.submit(forks.python, "flows/load_folder.py", cwd=project.root)
        list(pool.map(lambda command: project.cli(command), ["load", "load", "status"]))
        by_hand.result().check_returncode()
    assert project.rows("select count(*), count(distinct v) from raw_shop.t") == [(20, 20)]


def test_mistakes_are_messages_with_their_exit_status(project, tmp_path):
    assert "rowcall init" in rowcall("status", cwd=tmp_path, exits=2).stderr
    assert "has no source 'nope'" in project.cli("load", "nope", exits=2).stderr
    assert "has no target 'nope'" in project.cli("status", "--target", "nope", exits=2).stderr
    assert "nowhere" in project.cli("query", "select * from nowhere", exits=1).stderr
    assert "exists already" in rowcall("init", project.root, cwd=tmp_path, exits=2).stderr


def test_preview_needs_no_project(tmp_path):
    (tmp_path / "a.csv").write_text("Id;Name\n007;a\n8\n")
    shown = json.loads(rowcall("preview", "a.csv", "--json", cwd=tmp_path, exits=1).stdout)
    assert shown["rows"] == [{"id": "007", "name": "a"}]
    assert shown["rejected"] == [{"line": 3, "reason": "1 field where the header has 2", "record": "8"}]


def test_a_new_project_has_a_schema_that_its_settings_fit_and_dbt_runs_by_hand(tmp_path):
    rowcall("init", "new", cwd=tmp_path)
    project = TestProject(tmp_path / "new")
    validator = jsonschema.Draft202012Validator(json.loads((project.root / schema.FILE_NAME).read_text()))
    settings = yaml.safe_load((project.root / "rowcall.yml").read_text())
    validator.validate(settings)
    settings["sources"]["movielens"]["tables"]["tags"]["mode"] = "upsert"
    assert not validator.is_valid(settings)
    plain_dbt(project.root / "dbt", "seed", "--select", "movie_release_dates")
    assert project.value("select count(*) from staging.movie_release_dates") == 10


def test_the_repositorys_schema_is_current():
    assert (template_root() / schema.FILE_NAME).read_text() == schema.schema_text(), "Run `make schema`."
