"""What may leave the terminal of a warehouse's or dbt's error."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowcall.core.errors import RowcallError
from rowcall.core.redact import HIDDEN, without_values
from rowcall.ledger.state import set_state
from rowcall.warehouse.interface import WarehouseError

SECRET = "row-value-4711"


@pytest.mark.parametrize(
    "sql",
    [
        "select timezone(v, now()) from t",
        "select v::int from t",
        "select error(v) from t",
        "select nowhere from (pivot t on v)",
        "select strptime(v, '%Y') from t",
        "select regexp_matches('a', '(' || v) from t",
        "select v::json from t",
        "select nextval(v) from t",
        f"select * from '{SECRET}.csv'",
        f'select * from "{SECRET}"',
        f"select '{SECRET}",
    ],
)
def test_no_kind_of_duckdb_error_quotes_a_row_outside_its_detail(project, sql):
    with project.warehouse.write() as db:
        db.execute(f"create table t as select '{SECRET}' as v")
        with pytest.raises(WarehouseError) as raised:
            db.rows(sql)
    assert SECRET not in f"{raised.value} {raised.value!r}"
    assert SECRET.encode() not in pickle.dumps(raised.value)
    assert SECRET in raised.value.detail or "nextval" in sql


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"100038 (22018): Numeric value '{SECRET}' is not recognized", "100038 (22018)"),
        (
            f"000904 (42000): 01b2c3d4-0000-1111-2222-333344445555: SQL error:\ninvalid identifier {SECRET}",
            "000904 (42000): 01b2c3d4-0000-1111-2222-333344445555: a column was not found",
        ),
        (
            f"Database Error in model m (models/m.sql)\n  001003 (42000): syntax error: unexpected '{SECRET}'",
            "Database Error in model m (models/m.sql): 001003 (42000): syntax error",
        ),
        (
            "Compilation Error in model m (models/m.sql)\n  471100: its pin",
            "Compilation Error in model m (models/m.sql)",
        ),
        (f"{SECRET} came before Conversion Error: x", "An error"),
        ("Conversion Error: Could not convert 'Corrupt database file' to INT32", "Conversion Error"),
        ('IO Error: Could not write file "w.duckdb": No space left on device', "IO Error: No space left on device"),
    ],
)
def test_the_kind_and_a_known_cause_are_kept(text, kept):
    assert without_values(text) == f"{kept} {HIDDEN}"


@given(
    st.sampled_from(["", "Binder Error: ", "Runtime Error\n", "002003 (42S02): ", "New Error: "]), st.text(), st.text()
)
def test_nothing_else_is_kept_whatever_stands_around_it(start, before, after):
    assert SECRET not in without_values(f"{start}{before}{SECRET}{after}")


def test_an_errors_pickle_keeps_its_class_and_its_message():
    copy = pickle.loads(pickle.dumps(RowcallError("It failed.", SECRET)))
    assert (type(copy), str(copy), copy.detail) == (RowcallError, "It failed.", "It failed.")


def test_messages_that_an_earlier_release_stored_lose_their_values(project):
    leaked = f"DuckDB: Not implemented Error: Unknown TimeZone '{SECRET}'"
    with project.warehouse.write() as db:
        nodes = "insert into rowcall.nodes (node_id, name, status, message) values (?, 'n', 'failed', ?)"
        db.execute(nodes, ["model.p.m", leaked])
        db.execute(nodes, ["test.p.t", "2 rows fail it"])
        db.execute("insert into rowcall.enrichments (name, problem) values ('e', ?)", [leaked])
        db.execute("insert into rowcall.pipelines (name, reason) values ('p', ?)", [leaked])
        db.execute("insert into rowcall.findings (check_name, summary) values ('not_checked', ?)", [leaked])
        set_state(db, "format", "1")
    stored = project.rows(
        "select message from rowcall.nodes union all select problem from rowcall.enrichments"
        " union all select reason from rowcall.pipelines union all select summary from rowcall.findings"
    )
    assert SECRET not in str(stored)
    assert len(list(filter(all, stored))) == 5
    assert ("2 rows fail it",) in stored
