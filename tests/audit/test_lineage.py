"""`rowcall lineage`."""

import pytest

from rowcall.core.errors import SettingsError
from rowcall.lineage.columns import Lineage


def test_a_column_is_traced_through_stars_and_an_ephemeral_model_to_its_file(desk):
    assert desk.cli("lineage", "desk.fct_cases.minutes").stdout.splitlines() == [
        "fct_cases.minutes",
        "└─ stg_cases.minutes",
        "   └─ raw_desk.cases.minutes  (source desk, files cases*.csv)",
    ]


def test_a_model_gives_each_of_its_columns(desk):
    with desk.warehouse.read() as db:
        lineage = Lineage(db, desk.settings)
        ends = {trace.column: [end.table for end in trace.ends()] for trace in lineage.of("fct_cases")}
        assert [trace.column for trace in lineage.of("int_client_cases")][-1] == "plan"
        for name, hint in (("fct_case", "Is it fct_cases"), ("fct_cases.hour", "Its columns: case_id")):
            with pytest.raises(SettingsError, match=hint):
                lineage.of(name)
    of_cases = {column: ["raw_desk.cases"] for column in ("case_id", "client_id", "urgency", "minutes")}
    assert ends == {**of_cases, "plan": ["raw_desk.clients"], "hours": ["raw_desk.terms"]}
