"""`rowcall add` proposes the settings that a delivery needs, and says why."""

import bz2
import gzip

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.scaffold.test_add import added
from tests.sources.files.test_deliveries import BODY, HEAD, PLAIN, UNCLEAR, parquet

JOB = "3f2a9c1e-0000-4000-8000-00000000000"


def stated(table):
    return {name: getattr(table, name) for name in table.model_fields_set - {"files", "columns"}}


@pytest.mark.extended
def test_each_delivery_loads_under_what_is_proposed(project):
    files = {name: content for name, (content, _) in UNCLEAR.items()} | PLAIN
    folders = {name: "in_" + "".join(chr(97 + int(digit)) for digit in f"{n:02}") for n, name in enumerate(files)}
    tables, notes = added(project, {f"{folders[name]}/data.{name.partition('.')[2]}": files[name] for name in files})
    assert not project.load("shop").failures
    with project.warehouse.read() as db:
        for name, folder in folders.items():
            assert [row[0] for row in db.rows(f"select * from raw_shop.{folder} order by 1")] == [7, 8], name
    for name, (_, settings) in UNCLEAR.items():
        assert stated(tables[folders[name]]) == settings
        assert any(note.startswith(f"{folders[name]} has `{next(iter(settings))}: ") for note in notes)


def test_a_setting_that_would_take_a_row_from_some_file_is_not_proposed(project):
    files = {"a_1.csv": HEAD + BODY + "Total,,4\n", "a_2.csv": HEAD + BODY, "b_1.csv": HEAD + BODY, "b_2.csv": BODY}
    tables, notes = added(project, files | {"c_1.tsv": "a\tb\nx\t\\N\n", "c_2.tsv": "a\tb\nx\t1\n"})
    assert {name: stated(table) for name, table in tables.items()} == {"a": {}, "b": {}, "c": {"escape": "backslash"}}
    assert [note.partition(" will be refused")[0] for note in notes[:2]] == ["a_1.csv", "b_2.csv"]


def test_files_with_no_suffix_get_their_format(project):
    tables, notes = added(
        project,
        {
            "athena/20240301_120000_00001_qwert_aa11": parquet(n=[1]),
            "athena/20240302_120000_00009_zxcvb_bb22": parquet(n=[2]),
            "unload/0000_part_00.gz": gzip.compress(b""),
            "unload/0001_part_00.gz": gzip.compress(b"a|b\nx|1\n"),
            "hose/2024/03/01/clicks-1-2024-03-01-12-00-00": bz2.compress(b'{"n": 1}{"n": 2}'),
            "Makefile": "all:\n\techo\n",
        },
    )
    found = {name: (table.format, table.compression) for name, table in tables.items()}
    assert found == {"athena": ("parquet", None), "unload": ("csv", None), "clicks": ("json", "bz2")}
    assert notes[-1] == "No table takes Makefile."


def test_what_a_name_or_a_sign_alone_tells_apart_is_kept(project):
    tables, notes = added(project, {"sales.csv": "Gain $,Gain %,paid\n5,1,$1.00\n6,2,€1.00\n"})
    assert tables["sales"].rename == {"Gain $": "gain", "Gain %": "gain_2"}
    assert tables["sales"].columns["paid"] == "text"
    assert "currencies" in notes[0]


def parts(folder, *bodies, marker="_SUCCESS"):
    files = {f"{folder}/part-{n:05}-{JOB}{n}-c000.csv": f"id,v\n{body}" for n, body in enumerate(bodies)}
    return files | {f"{folder}/{marker}": ""}


WHOLE = {"mode": "replace", "parts": True, "key": ("id",), "order_by": "path"}


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        (parts("t/dt=2024-03-01", "1,a\n") | parts("t/dt=2024-03-02", "1,b\n"), {"mode": "partitions"}),
        (parts("t", "1,a\n", "2,b\n"), {"mode": "partitions"}),
        (parts("t/2024-03-01", "1,a\n", "2,b\n") | parts("t/2024-03-02", "3,c\n", "4,d\n"), {"mode": "partitions"}),
        (parts("t/2024-03-01", "1,a\n", "2,b\n") | parts("t/2024-03-02", "2,c\n", "1,d\n"), WHOLE),
        (parts("t/snapshot=2024-03-01", "1,a\n", "2,b\n", marker="manifest.json"), WHOLE),
        ({"t/2024-03-01/t.csv": "id,v\n1,a\n"}, {"mode": "merge", "key": ("id",), "order_by": "path"}),
        ({"t.csv": "id,v\n1,a\n", "manifest.json": "{}"}, {"mode": "merge", "key": ("id",)}),
    ],
    ids=[
        "hive",
        "one folder",
        "new rows each day",
        "the same rows each day",
        "named a snapshot",
        "no parts",
        "a manifest alone",
    ],
)
def test_the_layout_of_an_engine_gives_the_mode(project, files, settings):
    tables, _ = added(project, files)
    assert {name: stated(table) for name, table in tables.items()} == {"t": settings}


def test_a_repeated_key_is_proposed_only_where_later_rows_are_newer(project):
    head = "id,updated_at\n"
    files = {"log.csv": head + "1,2024-03-01\n1,2024-03-02\n", "items.csv": head + "1,2024-03-02\n1,2024-03-01\n"}
    tables, notes = added(project, files)
    assert stated(tables["log"]) == {"mode": "merge", "key": ("id",), "repeated_keys": "last"}
    assert stated(tables["items"]) == {}
    assert "`repeated_keys: last`" in notes[0]


def test_a_delta_folder_is_one_table(project):
    for mode in ("append", "overwrite"):
        write_deltalake(project.root / "exports" / "stock", pa.table({"n": [1]}), mode=mode)
    tables, notes = added(project, {})
    assert [(name, table.format, table.columns) for name, table in tables.items()] == [
        ("stock", "delta", {"n": "integer"})
    ]
    assert len(notes) == 1
