"""The one write path, as files and CDC use it."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.ledger.format import FORMAT_VERSION
from rowcall.ledger.state import set_state, tick
from rowcall.ledger.tables import read_tables
from rowcall.raw.write import prepare_write
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.change import Change, Counts, unchanged_flag
from rowcall.warehouse.spool import Spool

TABLE = Relation("raw_shop", "t")
COLUMNS = {"id": "integer", "v": "text"}


def change(rows, columns=COLUMNS, **options):
    return Change("shop", TABLE, columns, Spool(pa.table(rows)), **{"key": ("id",)} | options)


def apply(db, rows, columns=COLUMNS, **options):
    with prepare_write(db, change(rows, columns, **options)) as write, db.transaction():
        return write.apply(tick(db))


def stored(db, columns="id, v, _fivetran_deleted"):
    return db.rows(f"select {columns} from raw_shop.t order by id")


def test_the_sync_time_moves_exactly_when_a_row_changes(warehouse):
    with warehouse.write() as db:
        apply(db, {"id": [1, 2, 3], "v": ["a", None, "c"]})
        first = db.value("select max(_fivetran_synced) from raw_shop.t")
        assert apply(db, {"id": [1, 2, 3, 4], "v": ["a", None, None, "d"]}) == Counts(inserted=1, updated=1)
        assert [synced > first for (synced,) in stored(db, "_fivetran_synced")] == [False, False, True, True]
        changed_at = read_tables(db)[TABLE].changed_at
        assert apply(db, {"id": [1], "v": ["a"]}) == Counts()
        assert read_tables(db)[TABLE].changed_at == changed_at


def test_the_sync_time_moves_forward_when_the_clock_is_behind(warehouse):
    with warehouse.write() as db:
        set_state(db, "clock", "2999-01-01T00:00:00")
        apply(db, {"id": [1], "v": ["a"]})
        assert stored(db, "_fivetran_synced") == [(datetime(2999, 1, 1, 0, 0, 0, 1),)]


def test_a_delete_keeps_the_values_and_a_key_can_return(warehouse):
    with warehouse.write() as db:
        apply(db, {"id": [1, 2], "v": ["a", "b"]})
        delete = {"id": [1], "v": pa.nulls(1, pa.string()), "_fivetran_deleted": [True]}
        assert apply(db, delete, has_deletes=True) == Counts(deleted=1)
        assert apply(db, delete, has_deletes=True) == Counts()
        assert stored(db) == [(1, "a", True), (2, "b", False)]
        assert apply(db, {"id": [1], "v": ["a"]}, is_complete=True) == Counts(updated=1, deleted=1)
        assert stored(db) == [(1, "a", False), (2, "b", True)]


def test_a_partial_update_keeps_what_it_does_not_carry(warehouse):
    with warehouse.write() as db:
        apply(db, {"id": [1, 2], "v": ["kept", "cleared"], "other": ["x", "y"]}, COLUMNS | {"other": "text"})
        rows = {"id": [1, 2], "v": pa.nulls(2, pa.string()), unchanged_flag("v"): [True, False]}
        assert apply(db, rows, partial=("v",)) == Counts(updated=1)
        assert stored(db, "v, other") == [("kept", "x"), (None, "y")]


def test_of_several_rows_with_one_key_the_latest_counts(warehouse):
    with warehouse.write() as db:
        for _ in range(2):
            apply(db, {"id": [1, 1], "v": ["new", "old"], "n": [2, 1]}, COLUMNS | {"n": "integer"}, latest_by=("n",))
            assert stored(db) == [(1, "new", False)]


def test_rows_and_ledger_commit_together_or_not_at_all(warehouse):
    with warehouse.write() as db:
        apply(db, {"id": [1], "v": ["a"]})
        before = read_tables(db)
        with (
            pytest.raises(KeyError),
            prepare_write(db, change({"id": [1, 2], "v": ["b", "c"]})) as write,
            db.transaction(),
        ):
            write.apply(tick(db))
            raise KeyError
        assert stored(db) == [(1, "a", False)]
        assert read_tables(db) == before


def test_ddl_inside_a_transaction_is_a_programming_error(warehouse):
    with warehouse.write() as db, pytest.raises(RuntimeError), db.transaction():
        db.ddl("create schema other")


def test_every_type_and_awkward_name_arrives_exact(warehouse):
    values = {
        "id": ("integer", 2**63 - 1),
        "order": ("text", 'it\'s \\N; --\n"x"'),
        "empty": ("text", ""),
        "2024_sales": ("decimal(38,2)", Decimal("123456789012345678901234567890123456.78")),
        "größe": ("float", 0.1),
        "名前": ("boolean", True),
        "select": ("date", date(1, 1, 1)),
        "at": ("timestamp", datetime(2024, 2, 29, 1, 2, 3, 456789)),
        "instant": ("timestamptz", datetime(2024, 2, 29, 1, 2, 3, tzinfo=UTC)),
        "clock": ("time", time(1, 2, 3, 4)),
        "bytes": ("binary", b"\x00\xff"),
    }
    columns = {name: kind for name, (kind, _) in values.items()}
    rows = {name: pa.array([value], arrow_type(kind)) for name, (kind, value) in values.items()}
    with warehouse.write() as db:
        apply(db, rows, columns)
        assert apply(db, rows, columns) == Counts()
        assert db.columns(TABLE).items() >= columns.items()
        [row] = db.arrow("select * from raw_shop.t").to_pylist()
        assert {name: row[name] for name in values} == {name: value for name, (_, value) in values.items()}


def test_a_ledger_from_a_later_release_is_left_alone(warehouse):
    with warehouse.write() as db:
        set_state(db, "format", str(FORMAT_VERSION + 1))
    with pytest.raises(RowcallError, match="Upgrade Rowcall"), warehouse.write():
        pass


def test_json_arrives_as_json_and_a_repeat_changes_nothing(warehouse):
    documents = ['{"a": [1, "\\\\N"]}', '"text"', "null", None]
    rows = {"id": [1, 2, 3, 4], "v": pa.array(documents, arrow_type("json"))}
    with warehouse.write() as db:
        apply(db, rows, COLUMNS | {"v": "json"})
        assert apply(db, rows, COLUMNS | {"v": "json"}) == Counts()
        assert db.columns(TABLE)["v"] == "json"
        values = db.arrow("select v from raw_shop.t order by id")["v"].to_pylist()
        assert [value and [json.loads(value)] for value in values] == [[{"a": [1, "\\N"]}], ["text"], [None], None]


def test_a_new_type_keeps_every_value_that_it_cannot_hold(warehouse):
    columns = {"id": "integer", "n": "text", "at": "text", "share": "float"}
    with warehouse.write() as db:
        apply(db, {"id": [1, 2], "n": ["7", "1.25"], "at": ["2024-02-29", "20240101"], "share": [0.5, None]}, columns)
        apply(db, {"id": [3]}, {"id": "integer", "n": "integer", "at": "timestamp", "share": "text"})
        assert stored(db, 'n, n__text, "AT", at__text, share')[:2] == [
            (7, "7", datetime(2024, 2, 29), "2024-02-29", "0.5"),
            (None, "1.25", None, "20240101", None),
        ]


def test_the_widest_whole_decimal_is_not_taken_for_a_change_of_type(warehouse):
    rows, columns = {"id": [1], "v": [Decimal(10**37)]}, COLUMNS | {"v": "decimal(38,0)"}
    with warehouse.write() as db:
        apply(db, rows, columns)
        before = read_tables(db)
        apply(db, rows, columns)
        assert read_tables(db) == before
        assert db.arrow("select v from raw_shop.t")["v"].to_pylist() == [10**37]


def test_a_batch_too_large_for_one_file_or_statement_arrives_whole(warehouse, monkeypatch):
    monkeypatch.setattr("rowcall.warehouse.snowflake.session._FILE_BYTES", 1)
    monkeypatch.setattr("rowcall.warehouse.snowflake.session._PARAMETERS_AT_ONCE", 4)
    entries = [{"name": f"n{n}", "value": value} for n, value in enumerate([None, "it's \\ ?", "", "$a", "%s"])]
    with warehouse.write() as db:
        assert apply(db, {"id": pa.arange(0, 250_000)}) == Counts(inserted=250_000)
        assert db.value("select count(distinct id) from raw_shop.t") == 250_000
        with db.transaction():
            db.insert(Relation("rowcall", "state"), entries)
        assert db.arrow("select * from rowcall.state where name like 'n_' order by name").to_pylist() == entries


def test_check_finds_nothing_wrong_with_a_sound_warehouse(warehouse):
    assert warehouse.check() == []
    with warehouse.read() as db:
        assert {relation.schema for relation in db.relations()} == {"rowcall"}


@pytest.mark.parametrize("path", ["rowcall.yml/warehouse.duckdb", "dbt"])
def test_check_names_a_duckdb_path_that_cannot_be_used(project, path):
    project.configure(targets={"local": {"warehouse": {"type": "duckdb", "path": path}}})
    [problem] = project.warehouse.check()
    assert "`path`" in problem
