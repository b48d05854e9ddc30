from datetime import datetime
from decimal import Decimal

import pytest

from rowcall import api
from rowcall.core.errors import RowcallError
from tests.support.served import TABLE, with_marts


@pytest.mark.extended
def test_python_gets_what_status_plan_history_and_diff_say(project):
    with_marts(project, {"disk": {"url": "landing", "tables": TABLE}})
    project.write("dbt/models/marts/live_disk/ids_disk.sql", "select id, id * 1.5 as n from {{ source('disk', 't') }}")
    settings = project.settings
    for id in (1, 2):
        project.write(f"landing/{id}.csv", f"id\n{id}\n")
        plan = api.plan(settings)
        assert ([each["table"] for each in plan["load"]], plan["build"][0]["name"]) == (["raw_disk.t"], "ids_disk")
        project.load("disk")
        project.build()

    status = api.status(settings)
    assert (status["attention"], status["tables"][0]["rows"], status["pipelines"][0]["status"]) == ([], 2, "published")
    assert status.keys() == project.cli_json("status").keys()
    last, first = api.history(settings, "live_disk")
    assert (list(first["tables"].values()), last["cause"]["files"]) == ([1], ["disk: 2.csv"])
    assert isinstance(last["published_at"], datetime)
    diff = api.diff(settings, "ids_disk")
    assert (diff["from"], diff["to"], diff["added"], diff["key"]) == (first["id"], last["id"], 1, ["id"])
    assert diff["examples"]["added"] == [{"id": 2, "n": Decimal("3.0")}]
    with pytest.raises(RowcallError, match="nowhere"):
        api.history(settings, "nowhere")
