"""Hashes and JSON that warehouses hold. Were one to change, files would be read, or answers paid for, again.

The hashes are those of the release that added each. A failure here calls for a migration, not for a new value.
"""

import pyarrow as pa
import pytest

from rowcall.config.enrich import Enrichment
from rowcall.config.files import FileTable
from rowcall.core.relation import Relation
from rowcall.enrich.task import tasks_of
from rowcall.ledger import postgres as ledger
from rowcall.ledger.state import set_state
from rowcall.sources.files.plan import Table
from rowcall.warehouse.local import with_row_ids
from rowcall.warehouse.spool import Spool

FILE_SETTINGS = [
    ({"files": "*.csv"}, "336c56aae91df94b", "a74a9d4dc08daa25"),
    ({"files": "dt={dt}/*.csv"}, "98634c1c973f348a", "b473c724411e6223"),
    ({"mode": "replace"}, "42a7de4c0964cf88", "d2480003ac5c946c"),
    ({"key": ["id"]}, "2abbdd6c3ed60eb0", "3a932d46e08135c0"),
    ({"key": ["id"], "history": True}, "2abbdd6c3ed60eb0", "3a932d46e08135c0"),
    ({"columns": {"id": "integer"}}, "0cdb13a85cf515c7", "e345f9eb689ea5af"),
    ({"order_by": "path"}, "2e8df5fd2fb135cf", "6b27686fad76749c"),
    ({"max_bad_rows": 0.1}, "336c56aae91df94b", "fc7184cab5b5fe6b"),
    ({"max_deleted_rows": 1}, "336c56aae91df94b", "c9f3d213af6ef58e"),
    ({"on_file_deleted": "delete"}, "336c56aae91df94b", "fa1ef0d65f200773"),
    ({"expect_every": "1d"}, "336c56aae91df94b", "a74a9d4dc08daa25"),
    ({"format": "tsv"}, "4bd34665eec17f81", "d3acebb59462d57c"),
    ({"delimiter": ";"}, "10b4ef1b021eb029", "7a00b384a538db2c"),
    ({"header_line": 2}, "0a12626b002d677f", "0f772e1d5b6e10c0"),
    ({"encoding": "cp1252"}, "111cba109fc6f78a", "63f54e5433d8f6b5"),
    ({"date_order": "dmy"}, "946c5811650b5081", "5e041affc18422c8"),
    ({"decimal_mark": ","}, "56804da8decc033d", "ce4ed7def869a01a"),
    ({"null_values": ["NA"]}, "0bfaf5b6c04287f3", "bc36a6ccea73898b"),
    ({"sheet": "Data"}, "9ea2965777b6a038", "6711520ed60513d6"),
    ({"mode": "partitions"}, "68ca6a99da9a3c04", "4d4b98af2ad75e41"),
    ({"mode": "replace", "parts": True}, "8cde704354c35bb9", "58a8a58ef23afcca"),
    ({"repeated_keys": "last"}, "336c56aae91df94b", "85ab9ac4a1ca6542"),
    ({"duplicate_files": "load"}, "336c56aae91df94b", "5339f2b16375a5e6"),
    ({"rename": {"A %": "b"}}, "8b2ac8eabef303f6", "135611b258fc1481"),
    ({"compression": "zstd"}, "cf49484794fdaef1", "a3a00b47737974f8"),
    ({"quote": "none"}, "7e7352fd48eb1eb9", "13b1dcb483d1fba3"),
    ({"escape": "backslash"}, "acedd4a65d57f4b9", "075bbf0f31731cb9"),
    ({"header": False}, "1ff3a563553fe7f5", "dabd298b6950aaa0"),
    ({"footer_lines": 1}, "2860564940dcec36", "9b502f789cba8bb3"),
    ({"exclude_columns": ["pin"]}, "d0786d62da404cc7", "9dda8ddb4069ce78"),
    ({"hash_columns": ["email"]}, "633724694f8102b3", "3fd7a89b6cdaa248"),
    ({"records": "data"}, "3b0286f745f1d5a5", "032d80cddce736e4"),
    ({"period": ["day"]}, "854a4483770ec9e5", "3b88038105802810"),
    ({"deleted_when": {"op": "D"}}, "f2cef000c0c1813f", "10eb62feee17d529"),
    ({"header_rows": 2}, "99de212003bb0d84", "a0c238547f07f238"),
    ({"unquoted_null": True}, "68a0b5a326f6e09e", "6b41885cd4cbc2f1"),
    ({"ignore": ["Notes"]}, "336c56aae91df94b", "a74a9d4dc08daa25"),
    ({"mode": "replace", "max_changed_rows": 0.5}, "42a7de4c0964cf88", "ab6aab2315884d96"),
]
TASKS = [
    ("openai", {"complete": {"prompt": "{a}"}}, "11b87de265ad234cd56a2292"),
    ("openai", {"complete": {"prompt": "{a}", "choices": ["b", "a"]}}, "82d74d3cd23627cc28e291bf"),
    ("openai", {"translate": {"column": "a", "from": "en", "to": "es"}}, "eac2e0d56d77725c49c2a6f6"),
    ("cortex", {"complete": {"prompt": "{a}"}}, "187421c24692f946f978a412"),
    ("cortex", {"complete": {"prompt": "{a}", "choices": ["b", "a"]}}, "88c181d7f3a245a793eb47da"),
    ("cortex", {"translate": {"column": "a", "from": "en", "to": "es"}}, "2f1a9d4ccd78299f548f1be6"),
]
DESCRIPTION = (
    '{"schema":"public","name":"T","shape":"s","parts":{"7":"/9"},"types":{"at":"date"},"text_columns":["at"],'
    '"excluded":{"pw":2},"fingerprint":"1:2"%s}'
)


@pytest.mark.parametrize(("settings", "reading", "refusal"), FILE_SETTINGS)
def test_the_hashes_of_a_tables_settings(settings, reading, refusal):
    table = Table("s", "t", FileTable.model_validate({"files": "*.csv"} | settings))
    assert (table.reading_hash, table.refusal_hash) == (reading, refusal)


def test_every_setting_of_a_table_is_pinned():
    assert {name for settings, *_ in FILE_SETTINGS for name in settings} == FileTable.model_fields.keys()


@pytest.mark.parametrize(("provider", "enrichment", "id"), TASKS)
def test_the_key_of_a_tasks_answers(provider, enrichment, id):
    assert [task.id for task in tasks_of(Enrichment.model_validate({"input": "x"} | enrichment), provider, "m")] == [id]


def test_the_id_of_a_row_without_a_key():
    rows = Spool(pa.table({"n": [1], "v": ["é"], "w": pa.array([None], pa.string())}))
    (batch,) = with_row_ids(rows, {"n": "integer", "v": "text", "w": "text"}).batches()
    assert batch["_fivetran_id"].to_pylist() == ["0f592fae1fbd967048d46495bebe5935-1"]


def test_the_name_of_a_slot(project):
    with project.warehouse.write() as db:
        set_state(db, "id", "0123456789abcdef0123456789abcdef")
        assert ledger.slot_name(db, "app") == "rowcall_0123456789abcdef_app"
        assert ledger.slot_name(db, "s" * 50) == f"rowcall_0123456789abcdef_{'s' * 30}08f12e4d"


def test_the_json_of_a_postgres_source(project):
    table = ledger.SyncedTable("public", "T", "s", {7: "/9"}, {"at": "date"}, frozenset({"at"}), {"pw": 2}, "1:2")
    position = ledger.Position(5, frozenset({6}), ledger.Marker(8, 700, 123))
    state = ledger.SyncState(position, 1, True, {Relation("raw_a", "t"): table}, ledger.Origin(1, 2, "db", 3), ("why",))
    with project.warehouse.write() as db:
        ledger.write_state(db, "a", ledger.SyncState(), state)
        assert db.rows("select ahead, marker, origin, problems from rowcall.postgres_positions") == [
            (
                "[6]",
                '{"commit_lsn":8,"xid":700,"commit_time":123}',
                '{"system_identifier":1,"database_oid":2,"database":"db","timeline":3}',
                '["why"]',
            )
        ]
        assert (
            db.value("select description from rowcall.postgres_tables")
            == DESCRIPTION % ',"open_writers":[],"outline":null,"pages_read":null'
        )
        assert ledger.read_state(db, "a") == state
        db.execute("update rowcall.postgres_tables set description = ?", [DESCRIPTION % ""])  # As in format 1.
        assert ledger.read_state(db, "a") == state
