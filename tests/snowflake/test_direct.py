"""The direct path must leave what the default path leaves. The oracle is the same bucket, loaded into DuckDB."""

import bz2
import gzip
import random
from collections import Counter
from dataclasses import replace

import pytest

from rowcall.core.errors import SettingsError
from rowcall.sources.files.stores import open_store
from tests.support.project import TestProject
from tests.support.stores import Bucket, Container

pytestmark = pytest.mark.snowflake

TYPES = {"id": "integer", "price": "decimal(5,2)", "share": "float", "ok": "boolean", "day": "date", "at": "timestamp"}
HEADER = "ID,Price,share,ok,day,at,Größe Note\n"
GOOD = "7,1.5,0.1,true,2024-02-29,2024-02-29 01:02:03,x\n"
CLEAN = {
    "plain.csv": HEADER + GOOD + "-007,-0.25,1e-3,0,1999-12-31,2024-01-01T00:00:00.123456Z, \\N \n8,,,,,2024-01-01,\n",
    "quoted.csv": HEADER + '"1",999.99,2,TRUE,,,"a, ""b"""\n2,,,,,,""\n3,,,,,,",""名前"","\n4,,,,,,\\\n',
    "all quoted.csv": '"id","price","share","ok","day","at","größe_note"\n"5","","","","","",""\n',
    "windows's.csv": "\ufeff" + (HEADER + GOOD).replace("\n", "\r\n").rstrip(),
    "packed.csv.gz": gzip.compress((HEADER + GOOD).encode()),
    "tabs.tsv": (HEADER + GOOD).replace(",", "\t").replace("x\n", '"a,b"\n'),
}
NOT_CLEAN = {
    f"{name}.csv": HEADER + GOOD + line + "\n" + GOOD
    for name, line in {
        "would round": "1.25,,,,,,",
        "would round too": "1,1.255,,,,,",
        "too large": "1,1000,,,,,",
        "no such day": "1,,,,2023-02-29,,",
        "offset": "1,,,,,2024-01-01T00:00:00+02:00,",
        "spaces": " 1 ,,,yes,,,",
        "short": "1,,,,,",
        "long": "1,,,,,,,",
        "blank": "",
        "empty row": ",,,,,,",
        "two lines": '1,,,,,,"a\nb"',
        "carriage return": "1,,,,,,a\rb",
        "stray quote": '1,,,,,,"a"b',
    }.items()
} | {
    "padded.csv": (HEADER + ",,,,,,x\n").replace(",", ", "),
    "title.csv": "Report\n" + HEADER + GOOD,
    "lacks a column.csv": "id,price\n1,2\n",
    "header only.csv": HEADER,
    "semicolons.csv": (HEADER + GOOD.replace("1.5", "1.000").replace("0.1", "")).replace(",", ";"),
    "latin.csv": (HEADER + GOOD).encode("cp1252"),
    "rows.jsonl": '{"id": 1, "price": 2, "share": 3, "ok": true, "day": "2024-01-01", "at": "2024-01-01"}\n',
}


class Watched:
    """A store that notes which files the worker downloads."""

    def __init__(self, store):
        self.store, self.fetched = store, set()

    def __getattr__(self, name):
        return getattr(self.store, name)

    def fetch(self, file):
        self.fetched.add(file.path)
        return self.store.fetch(file)


class Twins:
    def __init__(self, root, snowflake, bucket):
        self.local, self.remote = TestProject(root / "local"), snowflake.use(TestProject(root / "remote"))
        self.bucket = bucket
        snowflake.add_stage("stages.shop", f"{bucket.url}/")

    def table(self, stage="stages.shop", **settings):
        source = {"url": self.bucket.url, "stage": stage, "tables": {"t": {"files": "**"} | settings}}
        for project in (self.local, self.remote):
            project.configure(sources={"shop": source})

    def store(self):
        return Watched(open_store(self.remote.settings, self.remote.settings.source("shop")))

    def load(self, files, store=None):
        """Gives the paths that went through the worker, once both warehouses are seen to agree."""
        for path, content in files.items():
            self.bucket.put(path, content)
        store = store or self.store()
        self.report = self.remote.load("shop", store=store)
        assert not self.report.problems
        [load], [expected] = self.report.tables, self.local.load("shop").tables
        assert contents(self.remote) == contents(self.local)
        # Over two commits, a row can be inserted and then updated, where in one it is overruled.
        counts = replace(load.counts, updated=expected.counts.updated)
        assert replace(load, counts=counts, rows_overruled=expected.rows_overruled) == expected
        return store.fetched


def contents(project):
    with project.warehouse.read() as db:
        tables = [db.arrow(f"select * from {t}") for t in ("raw_shop.t", "rowcall.files", "rowcall.quarantine")]
    times = {"_fivetran_synced", "recorded_at", "quarantined_at", "first_seen", "gone_at"}
    rows = [row for table in tables for row in table.to_pylist()]
    # The worker hashes a file itself, and the direct path takes the store's checksum.
    rows = [row | {"checksum": bool(row.get("checksum")), "rows_overruled": None} for row in rows]
    return Counter(repr(sorted(item for item in row.items() if item[0] not in times)) for row in rows)


@pytest.fixture
def twins(tmp_path, snowflake, aws):
    return Twins(tmp_path, snowflake, Bucket())


def test_only_clean_files_go_direct_and_the_result_is_the_same(twins):
    twins.table(columns=TYPES, max_bad_rows=0.4, duplicate_files="load")
    assert twins.load(CLEAN | NOT_CLEAN) == set(NOT_CLEAN)
    assert twins.remote.value("select count(*) from rowcall.quarantine") >= 7
    assert twins.report.notes == (
        f"{len(NOT_CLEAN)} files of raw_shop.t went through this worker, not through the stage.",
    )


@pytest.mark.slow
def test_a_delivery_that_needs_the_readers_care_goes_to_the_worker(twins):
    head, body = "sku,part,mass\n", "7,washer,1.5\n8,rivet,2.5\n"
    careful = {
        "no header.csv": body,
        "no header, only words.csv": "bolt,red\nnut,red\n",
        "total.csv": head + body + "Total,,4\n",
        "bare total.csv": head + body + ",,4\n",
        "control count.csv": head + body + "T,2,\n",
        "summary.csv": "Depot,East,Hall\nShelves,4,kg\n" + head + body,
        "joined.csv": head + body + head.upper() + body,
        "reordered.csv": head + body + "mass,part,sku\n" + body,
        "null.csv": head + "\\N,x,1\n",
        "dump.tsv": "a\tb\nx\\\\y\t1\n",
        "unquoted.tsv": 'a\tb\n1\t"x\n2\ty"\n',
        "single quotes.csv": "'a','b'\n'x','y'\n",
        "flagged.csv": "sku,_fivetran_deleted\n1,true\n",
        "packed.csv.bz2": bz2.compress((head + body).encode()),
    }
    twins.table(rename={"Gain %": "share"})
    plain = {"plain.csv": head + body, "twice.csv": "Tag,Tag,Gain %\na,b,1\n", "years.csv": "a,2023,2024\nx,1,2\n"}
    assert twins.load(careful | plain) == set(careful)


@pytest.mark.extended
@pytest.mark.parametrize(
    "setting", [{"header": False}, {"footer_lines": 1}, {"quote": "none"}, {"escape": "backslash"}]
)
@pytest.mark.slow
def test_a_setting_that_the_stage_cannot_follow_sends_files_to_the_worker(twins, setting):
    twins.table(**setting)
    assert twins.load({"a.csv": 'a,b\n"x",y\\n\nz,w\n'}) == {"a.csv"}


@pytest.mark.slow
def test_no_mix_of_quotes_and_digits_is_read_differently(twins):
    choose = random.Random(1).choices
    texts, numbers = ['"', '""', ",", "a", " ", "\\", "é"], ["", "-", "0", "5", "12", "."]

    def text():
        content = "".join(choose(texts, k=2))
        return choose([content, f'"{content}"', '"' + content.replace('"', '""') + '"'], [1, 1, 3])[0]

    files = {f"{n}.csv": f"a,n,b\n{text()},{''.join(choose(numbers, k=2))},{text()}\n" for n in range(80)}
    twins.table(columns={"n": "decimal(4,1)"}, max_bad_rows=1)
    assert 10 < len(twins.load(files)) < 60


@pytest.mark.extended
def test_an_overwritten_file_is_neither_skipped_nor_doubled(tmp_path, snowflake, azure):
    twins = Twins(tmp_path, snowflake, Container())
    twins.table(files="day={day}/*.csv", columns={"day": "date"})
    assert not twins.load({"day=2024-01-01/a.csv": "id,v\n1,a\n2,b\n3,c\n"})
    assert not twins.load({"day=2024-01-01/a.csv": "id,v\n1,a\n2,changed\n"})
    assert twins.remote.rows("select v from raw_shop.t where not _fivetran_deleted order by 1") == [
        ("a",),
        ("changed",),
    ]


@pytest.mark.extended
def test_merge_takes_the_newest_row_whichever_path_brought_it(twins, snowflake):
    twins.table(key=["id"], order_by="path", max_bad_rows=0.5, repeated_keys="last")
    files = {"1.csv": "id,v\na,1\nb,1\n\n", "2.csv": "id,v\na,2\na,3\nc,2\n", "3.csv": "id,v\nc,4\n\u00a0,4\n"}
    assert twins.load(files) == {"1.csv", "3.csv"}
    assert twins.remote.rows("select id, v from raw_shop.t order by id") == [("a", "3"), ("b", "1"), ("c", "4")]
    assert snowflake.unparsable() == {}


@pytest.mark.slow
@pytest.mark.parametrize("key", [["id"], pytest.param([], marks=pytest.mark.slow)])
def test_replace_deletes_what_the_newest_file_lacks_within_its_limit(twins, key):
    twins.table(mode="replace", key=key, order_by="path", columns={"id": "integer"})
    assert not twins.load({"0.csv": "id,v\n9,old\n", "1.csv": "id,v\n1,a\n1,a\n2,\n3,c\n4,d\n"})
    assert not twins.load({"2.csv": "id,v\n01,a\n2,\n3,changed\n"})
    assert twins.load({"3.csv": "id,v\n1,a\n"}) == {"3.csv"}
    assert "max_deleted_rows" in twins.report.failures[0]


@pytest.mark.extended
def test_a_file_overwritten_during_the_copy_is_read_again(twins):
    twins.table()
    store = twins.store()

    def overwrite_then_stat(path):
        if not store.fetched:
            twins.bucket.put(path, "id,v\n1,new\n")
        return store.store.stat(path)

    store.stat = overwrite_then_stat
    assert twins.load({"a.csv": "id,v\n1,old\n"}, store) == {"a.csv"}
    assert twins.remote.rows("select v from raw_shop.t") == [("new",)]


@pytest.mark.extended
def test_a_stage_that_is_missing_or_points_elsewhere_is_reported_and_not_used(twins, snowflake):
    twins.table(stage="stages.missing")
    assert twins.load({"a.csv": "id,v\n1,a\n"}) == {"a.csv"}
    assert "The stage stages.missing cannot be read" in twins.report.notes[0]

    twins.table(stage="stages.elsewhere")
    snowflake.add_stage("stages.elsewhere", f"s3://{twins.bucket.name}/other/")
    twins.bucket.client.put_object(Bucket=twins.bucket.name, Key="other/b.csv", Body=b"id,v\n2,x\n")
    assert twins.load({"b.csv": "id,v\n2,b\n"}) == {"b.csv"}
    assert "check that its URL is the source's url" in twins.report.notes[0]

    twins.table(stage="stages.shop) --")
    with pytest.raises(SettingsError, match="`stage` of the source shop must be a name"):
        twins.load({"c.csv": "id,v\n3,c\n"})
