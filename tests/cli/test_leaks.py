"""Errors that quote a row are whole on the terminal, and nowhere else. On a real Prefect server."""

import base64
import json
import os
import pty
import select
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support import forks
from tests.support.project import eventually

pytestmark = pytest.mark.extended
SECRET = "row_value_4711"
SOURCE = "{{ source('leaky', 't') }}"
VALUE = "{% set v = run_query('select v from ' ~ source('leaky', 't')).rows[0][0] if execute else 'x' %}"
MODELS = {
    "zone": f"select timezone(v, now()) as at from {SOURCE}",
    "pivoted": f"select nowhere from (pivot (select v from {SOURCE}) on v)",
    "looked_up": VALUE + "select * from {{ v }}",
    "raised": VALUE + "{{ exceptions.raise_compiler_error(v) if execute }} select 1",
    "logged": VALUE + "{{ log(v, info=true) }} {{ print(v) }} {% do exceptions.warn(v) %} select 1 as n",
    "unit": "select v from {{ ref('stg') }}",
}
UNIT_TEST = f"""unit_tests:
  - name: differs
    model: unit
    given: [{{input: ref('stg'), rows: [{{v: {SECRET}}}]}}]
    expect: {{rows: [{{v: b}}]}}
"""
# A fault of ours or of a library, in a flow's task or in the flow's own body.
FAULTY = """
import os
import rowcall.events.announce, rowcall.sources.files.scan
from rowcall.core import errors

class LeaseLost(errors.TransientError): ...

def fail(*_, **__):
    value = open("landing/t.csv").read().split()[1]
    try:
        dict()[value]
    except KeyError:
        if os.environ["FAULT"] == "own":
            raise errors.RowcallError("It failed.")
        if os.environ["FAULT"] == "lease":
            raise LeaseLost("Another took over.")
        raise ValueError(value)

if os.environ.get("FAULT") == "task":
    rowcall.sources.files.scan.open_landing = fail
elif os.environ.get("FAULT"):
    rowcall.events.announce.create_table_artifact = fail
"""


@pytest.fixture
def leaky(project, tmp_path):
    os.environ["PREFECT_HOME"] = str(tmp_path / "home")
    project.configure(sources={"leaky": {"url": "landing", "tables": {"t": {"files": "*.csv"}}}})
    project.write("landing/t.csv", f"v\n{SECRET}\n")
    return project


@pytest.fixture
def told(prefect):
    """Gives all that Prefect holds of this test's runs, once its logs have the given words."""
    began = datetime.now(UTC).isoformat()

    def read(words):
        ours = {"flow_runs": {"expected_start_time": {"after_": began}}}
        logs = {"logs": {"timestamp": {"after_": began}}}
        eventually(lambda: words in prefect.post("/logs/filter", json=logs).text, 30)
        found = [prefect.post(f"/{kind}/filter", json=ours).json() for kind in ("flow_runs", "task_runs", "artifacts")]
        found.append(prefect.post("/logs/filter", json=logs).json())
        page = prefect.post("/events/filter", json={"filter": {"occurred": {"since": began}}}).json()
        while page:
            found.append(page["events"])
            page = page["next_page"] and prefect.get(page["next_page"]).json()
        return json.dumps(found)

    return read


def kept_in_files(project):
    """Every log file, and the exceptions in Prefect's result storage."""
    results = [path.read_text() for path in Path(os.environ["PREFECT_HOME"]).glob("storage/*")]
    return str([*map(base64.b64decode, results), *(path.read_text() for path in project.root.rglob("*.log"))])


def python(project, *arguments):
    return forks.python(*arguments, cwd=project.root)


def with_fault(project):
    flow = project.root / "flows" / "load_folder.py"
    project.write("flows/load_folder.py", FAULTY + flow.read_text())


def test_whatever_dbt_says_of_a_row_is_on_the_terminal_alone(leaky, told):
    leaky.write("dbt/models/sources.yml", "sources: [{name: leaky, schema: raw_leaky, tables: [{name: t}]}]")
    leaky.write("dbt/models/unit.yml", UNIT_TEST)
    leaky.write("dbt/models/staging/stg.sql", f"select v from {SOURCE}")
    for name, sql in MODELS.items():
        leaky.write(f"dbt/models/marts/sales/{name}.sql", sql)
    leaky.configure(dbt={"vars": {"token": SECRET}})
    leaky.load("leaky")

    shown = python(leaky, "-m", "rowcall", "--verbose", "build")
    errors = shown.stdout.split(" failed: ")[1:]
    assert [SECRET in error for error in errors] == [True] * 5
    assert f"dbt: {SECRET}" in shown.stderr
    by_flow = python(leaky, "flows/transform.py")
    assert "Not implemented Error" in by_flow.stderr
    assert SECRET not in by_flow.stdout + by_flow.stderr

    everything = told("To see the whole error, run `rowcall build --target local`")
    assert "Runtime Error in model zone (models/marts/sales/zone.sql): Not implemented Error" in everything
    assert SECRET not in everything + kept_in_files(leaky)
    attention = str(leaky.cli_json("status", exits=1)["attention"])
    assert (SECRET in attention, "`rowcall build` shows the whole error" in attention) == (False, True)


def test_of_an_unexpected_exception_only_the_type_and_the_place_go_out(leaky, told):
    with_fault(leaky)
    os.environ["FAULT"] = "task"
    shown = python(leaky, "-m", "rowcall", "load")
    assert (shown.returncode, f"ValueError: {SECRET}" in shown.stderr) == (1, True)

    os.environ["FAULT"] = "flow"
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "flows/load_folder.py"], cwd=leaky.root, stderr=terminal):
        printed = b""
        while f"ValueError: {SECRET}".encode() not in printed:
            assert select.select([screen], [], [], 120)[0]
            printed += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)

    everything = told("ValueError at rowcall/prefect_internals/__init__.py:")
    assert "ValueError at rowcall/sources/files/scan.py:" in everything
    assert "rowcall load leaky --target local" in everything
    assert SECRET not in everything + kept_in_files(leaky)


@pytest.mark.parametrize(("fault", "ending"), [("lease", "transient"), ("own", "failed"), ("", "incomplete")])
def test_a_workers_run_tells_how_it_ended_and_not_what_caused_its_error(leaky, prefect, told, fault, ending):
    with_fault(leaky)
    leaky.write("landing/u.csv", "v\ntoo,many\n")
    flow = prefect.post("/flows/", json={"name": "load-folder"}).json()
    deployment = {"name": "leaky", "flow_id": flow["id"], "entrypoint": "flows/load_folder.py:load_folder"}
    place = f"/deployments/{prefect.post('/deployments/', json=deployment).json()['id']}"
    run = prefect.post(f"{place}/create_flow_run", json={"parameters": {"source": "leaky"}}).json()
    os.environ["FAULT"] = fault
    done = python(leaky, "-m", "prefect.engine", run["id"])  # What a worker starts.
    run = prefect.get(f"/flow_runs/{run['id']}").json()
    everything = told("Finished in state Failed")
    prefect.delete(f"/flow_runs/{run['id']}")  # The server is shared with other tests.
    prefect.delete(place)
    assert (run["state_name"], run["labels"]["rowcall.ending"]) == ("Failed", ending)
    assert SECRET not in everything + done.stdout + done.stderr + kept_in_files(leaky)


def test_rowcall_dbt_shows_the_whole_error_and_keeps_it_in_no_file(leaky):
    leaky.write("dbt/models/sources.yml", "sources: [{name: leaky, schema: raw_leaky, tables: [{name: t}]}]")
    leaky.write("dbt/models/cast.sql", f"{{{{ config(materialized='table') }}}} select v::int as n from {SOURCE}")
    leaky.load("leaky")
    assert SECRET in leaky.cli("dbt", "run", "--select", "cast", exits=1).stdout
    assert SECRET not in kept_in_files(leaky)
