"""Small files that could cost far more than they hold. Each is read in step with its content, or refused."""

import bz2
import gzip
import lzma
import zipfile

import pytest

from rowcall.ledger import quarantine
from rowcall.operations.query import run_query
from rowcall.sources.files.formats import block, fields, sheet
from rowcall.warehouse import merge
from rowcall.warehouse.first_rows import with_limit
from tests.sources.files.test_deliveries import edited, zipped, zstd
from tests.sources.files.test_formats import lines, read, rows, workbook
from tests.support.project import TestProject
from tests.support.stores import Folder, Shop

LARGE = b"v\n" + (b"0" * 999 + b"\n") * 4000


@pytest.mark.parametrize(
    ("path", "pack"),
    [
        ("a.csv.bz2", bz2.compress),
        ("a.csv.xz", lzma.compress),
        ("a.csv.zst", zstd),
        ("a.zip", lambda content: zipped({"a.csv": content})),
        (
            "each is small.zip",
            lambda content: zipped({f"{n}.csv.gz": gzip.compress(content[:500_002]) for n in range(9)}),
        ),
        ("a.xlsx.gz", lambda content: gzip.compress(workbook(S=[["v"], *[["0" * 30_000]] * 200]))),
    ],
)
def test_the_limit_of_expansion_holds_for_each_compression(monkeypatch, path, pack):
    monkeypatch.setattr(block, "FREE_EXPANSION_BYTES", 1 << 20)
    assert "expands" in read(pack(LARGE), path).refusal


@pytest.mark.parametrize(
    ("content", "path"),
    [(b"v\n" + b"1\n" * 50_000, "a.csv.zst"), (b"{}\n" * 50_000, "a.json.zst")],
    ids=["csv", "json"],
)
def test_a_short_line_counts_for_more_than_its_bytes(monkeypatch, content, path):
    monkeypatch.setattr(block, "FREE_EXPANSION_BYTES", 1 << 20)
    assert "expands" in read(zstd(content), path).refusal
    assert read(content, path.removesuffix(".zst")).rows.row_count == 50_000


def test_a_packing_that_cannot_be_undone_in_bounded_memory_is_refused():
    assert "Deflate" in read(zipped({"a.csv": "v\n1\n"}, zipfile.ZIP_BZIP2), "a.zip").refusal
    packed = bytearray(lzma.compress(b"v\n1\n", preset=0))
    packed[16] = 38  # A dictionary of 2 GB, and then the checksum of that header.
    packed[20:24] = zipfile.crc32(packed[12:20]).to_bytes(4, "little")
    assert "128 MB" in read(bytes(packed), "a.csv.xz").refusal


def test_a_shared_text_counts_each_time_that_a_cell_shows_it(monkeypatch):
    monkeypatch.setattr(block, "FREE_EXPANSION_BYTES", 1 << 20)
    book = workbook(S=[["long", "n"], *[["x" * 30_000 if not n else None, n] for n in range(100)]])
    book = edited(book, b"</sheetData>", b'</sheetData><mergeCells><mergeCell ref="A2:A101"/></mergeCells>')
    assert "expands" in read(book, "a.xlsx").refusal


def test_the_address_of_a_cell_costs_nothing(monkeypatch):
    book = workbook(S=[["v"], [1], [2]])
    far = edited(edited(book, b'<row r="3"', b'<row r="2000000000"'), b"</c></row>", b'</c><c r="XFD1"/></row>')
    assert lines(read(far, "a.xlsx").rows) == [2, 2_000_000_000]
    monkeypatch.setattr(sheet, "_MOST_TAGS", 1000)
    assert "1,000 parts" in read(edited(book, b"</c></row>", b"</c>" + b"<c/>" * 150_000 + b"</row>"), "a.xlsx").refusal


def test_sparse_keys_are_read_until_their_empty_cells_pass_the_limit(monkeypatch):
    text = "\n".join(f'{{"k{n % 300}": "{n}"}}' for n in range(900))
    found = [{name: value for name, value in row.items() if value} for row in rows(read(text, "a.jsonl"))]
    assert found == [{f"k{n % 300}": str(n)} for n in range(900)]
    monkeypatch.setattr(block, "FREE_CELLS", 100_000)
    assert "less than 1 in 200" in read(text, "a.jsonl").refusal


def test_empty_lines_and_bad_rows_never_reach_the_parser(monkeypatch):
    parsed = []
    parse = fields.arrow_csv.read_csv
    monkeypatch.setattr(fields.arrow_csv, "read_csv", lambda *given: parsed.append(parse(*given)) or parsed[-1])
    header = ",".join(f"c{n}" for n in range(50))
    result = read(f"{header}\n{',' * 49}x\n" + "\n" * 5000 + "1,2\n" * 5000, max_bad_rows=1, key=["c49"])
    assert (result.rows.row_count, result.bad.row_count, result.lines_skipped) == (1, 5000, 5000)
    assert sum(map(len, parsed)) == 1


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("select * from range(5000) order by 1 desc; -- all", 4999),
        ("from range(5000) -- all", 0),
        ("select 1; select * from range(9000) limit 5000 offset 7", 7),
        ("with n as (from range(4000)) from n union all from n", 0),
    ],
)
def test_a_query_that_is_shown_fetches_only_its_first_rows(project, sql, first):
    result = project.warehouse.query(with_limit(sql, 10, "duckdb"))
    assert (result.num_rows, result[0][0].as_py()) == (10, first)


def test_a_statement_that_writes_gets_no_limit(project):
    for sql in ("create table t as from range(50)", "with n as (from range(50)) insert into t from n"):
        run_query(project.settings, with_limit(sql, 10, "duckdb"), may_write=True)
    assert project.value("select count(*) from t") == 100


def test_the_quarantine_is_paged_by_size_and_loses_no_row(folder_shop, monkeypatch):
    monkeypatch.setattr(quarantine, "_PAGE_BYTES", 500)
    monkeypatch.setattr(quarantine, "_STRETCH_LINES", 3)
    folder_shop.table(columns={"n": "integer"})
    for name, count in (("a", 11), ("b", 1), ("c", 8)):
        folder_shop.put(f"{name}.csv", "n,v\n" + f"x,{name}\n" * count)
    folder_shop.load()
    with folder_shop.project.warehouse.read() as db:
        pages = list(quarantine.pages(db, quarantine.Scope()))
        [reason] = quarantine.by_reason(db, quarantine.Scope("shop"))
    assert [row[2:] for page in pages for row in page] == folder_shop.quarantine()
    assert max(map(len, pages)) < 8
    assert (reason.rows, reason.files, reason.first_file, reason.first_line, reason.first_record) == (
        20,
        3,
        "a.csv",
        2,
        "x,a",
    )


@pytest.mark.extended
@pytest.mark.parametrize("settings", [{"key": ["id"]}, {"key": ["id"], "mode": "replace"}, {"mode": "replace"}, {}])
def test_a_wide_table_is_written_in_groups_of_columns_with_the_same_result(tmp_path, monkeypatch, settings):
    deliveries = [
        ("2.csv", "id,a,b,c,_fivetran_deleted\n1,x,x,x,\n2,x,x,x,\n3,x,x,x,\n4,x,x,x,\n"),
        ("2.csv", "id,a,b,c,_fivetran_deleted\n2,x,x,y,\n1,x,x,x,\n3,x,x,x,true\n5,y,y,y,\n"),
        ("1.csv", "id,a,b,c\n1,old,old,old\n6,z,z,z\n"),
        ("3.csv", "id,a,b\n1,x,x\n2,x,x\n3,x,x\n5,y,y\n"),
    ]
    outcomes = []
    for width in (100, 2):
        monkeypatch.setattr(merge, "_COLUMNS_AT_ONCE", width)
        shop = Shop(TestProject(tmp_path / str(width)), Folder(tmp_path / f"landing{width}"))
        shop.table(order_by="path", max_deleted_rows=1, **settings)
        steps = []
        for path, content in deliveries:
            shop.put(path, content)
            counts = shop.load().counts
            columns = "id, a, b, c, _file, _line, _fivetran_deleted, dense_rank() over (order by _fivetran_synced)"
            steps.append((counts, sorted(shop.project.rows(f"select {columns} from raw_shop.t"), key=repr)))
        outcomes.append(steps)
    assert outcomes[0] == outcomes[1]
