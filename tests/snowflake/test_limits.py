"""Names and values that DuckDB takes as they are, and Snowflake does not."""

import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowcall.core.errors import TransientError
from rowcall.core.relation import Relation
from rowcall.ledger.state import tick
from rowcall.raw.write import prepare_write
from rowcall.scaffold.declared import Declared
from rowcall.scaffold.models import dbt_files
from rowcall.sources.postgres.sync import sync_source
from rowcall.sources.proposal import TableProposal
from rowcall.warehouse.change import Change
from rowcall.warehouse.spool import Spool
from tests.support.postgres import postgres, postgres_cluster  # noqa: F401
from tests.support.stores import Folder, Shop

pytestmark = [pytest.mark.snowflake, pytest.mark.slow]

LONG = "how_satisfied_were_you_" * 12
NAMES = ["current_date", "localtime", f"{LONG}a", f"{LONG}b", "x" * 255]
TABLE = Relation("raw_shop", "docs")


def write(db, **values):
    kinds = {"id": "integer", "body": "text", "image": "binary"}
    change = Change(
        "shop", TABLE, {name: kinds[name] for name in values}, Spool(pa.Table.from_pylist([values])), ("id",)
    )
    with prepare_write(db, change) as batch, db.transaction():
        batch.apply(tick(db))


@pytest.mark.parametrize("on_snowflake", [False, True])
def test_columns_with_forbidden_and_long_names_load_and_one_model_reads_them(
    project, snowflake, tmp_path, on_snowflake
):
    shop = Shop(snowflake.use(project) if on_snowflake else project, Folder(tmp_path / "landing"))
    shop.table(key=NAMES[:1])
    shop.put("1.csv", f"{','.join(NAMES)}\nk,1,2,3,4\n")
    shop.load()
    shop.put("2.csv", f"{','.join(NAMES)}\nk,5,6,7,8\n")
    assert shop.load().counts.updated == 1
    with project.warehouse.read() as db:
        assert list(db.columns(Relation("raw_shop", "t")))[:5] == NAMES
    proposal = TableProposal(
        "t", Relation("raw_shop", "t"), {}, dict.fromkeys(NAMES, "text"), (NAMES[0],), (), "2 files"
    )
    for path, text in dbt_files(project.settings, "shop", "raw_shop", [proposal], Declared()).items():
        project.write(path, text)
    project.write("dbt/models/marts/sales/t.sql", "select * exclude (_fivetran_synced) from {{ ref('stg_shop__t') }}")
    report = project.build()
    assert (report.failures, report.findings) == ([], ())
    assert project.rows("select current_date_, * from sales.t") == [("k", "k", "5", "6", "7", "8")]
    if not on_snowflake:  # DuckDB has no such limits, and stores each name as it is.
        assert project.rows(f'select "CURRENT_DATE", {LONG}a from raw_shop.t') == [("k", "6")]


def test_a_table_may_have_a_name_that_a_column_may_not(project, snowflake):
    with snowflake.use(project).warehouse.write() as db:
        db.ddl('create table rowcall."CURRENT_USER" as select 1 as n')
        assert db.rows(f"select n from {db.name(Relation('rowcall', 'current_user'))}") == [(1,)]


@pytest.mark.parametrize("has_default_lengths", [False, True])
def test_values_beyond_the_default_lengths_are_stored_whole(project, snowflake, has_default_lengths):
    with snowflake.use(project).warehouse.write() as db:
        write(db, id=1, body="a", image=b"a")
        if has_default_lengths:  # As release 0.1.0 made it.
            db.ddl(
                f"create or replace table {TABLE}"
                " (id bigint, body varchar, image binary, _fivetran_synced timestamp_ntz, _fivetran_deleted boolean)"
            )
            write(db, id=1, body="a", image=b"a")
        write(db, id=2, body="b" * (2**24 + 1))
        write(db, id=3, image=b"c" * (2**23 + 1))
        sizes = db.rows(f"select length(body), length(hex_encode(image)) / 2 from {TABLE} order by id")
        assert sizes == [(1, 1), (2**24 + 1, None), (None, 2**23 + 1)]


def test_a_value_beyond_what_snowflake_holds_stops_its_table_and_no_other(project, snowflake, postgres):  # noqa: F811
    postgres.run(
        "create table docs (id int primary key, image bytea); create table notes (id int primary key);"
        f"insert into docs values (1, convert_to(repeat('a', {2**26 + 1}), 'utf8')); insert into notes values (1)"
    )
    snowflake.use(project).configure(sources={"shop": {"url": postgres.url}})
    [problem] = sync_source(project.settings, "shop").failures
    assert "image of raw_shop.docs has 67,108,865 bytes, and Snowflake holds at most 64 MB" in problem
    assert project.rows("select id from raw_shop.notes") == [(1,)]
    postgres.run("update docs set image = 'a'")
    assert not sync_source(project.settings, "shop").failures
    assert project.rows(f"select id from {TABLE}") == [(1,)]


def test_a_bad_row_beyond_the_default_length_is_quarantined_whole(shop):
    pq.write_table(pa.table({"id": ["2", "x" * 2**24]}), shop.store.root / "2.parquet")
    shop.load()
    assert shop.project.value("select length(record) from rowcall.quarantine") > 2**24


def test_a_number_that_a_command_describes_with_no_precision_is_read(shop, snowflake):
    snowflake.omit_precisions()
    shop.put("2.csv", "id\n2\n")
    shop.load()
    assert shop.live("id") == [(1,), (2,)]


def test_a_failed_upload_names_the_storage_host_and_not_its_signature(shop, snowflake, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("snowflake.connector"), "handlers", [caplog.handler])  # As dbt does.
    logging.getLogger("snowflake.connector.file_transfer_agent").disabled = False  # As Prefect does.
    shop.put("2.csv", "id\n2\n")
    snowflake.refuse_uploads()
    with pytest.raises(TransientError, match=r"its storage at 127.0.0.1.*system\$allowlist") as raised:
        shop.load()
    assert "s3cret" not in raised.value.detail + caplog.text
    assert shop.project.warehouse.check() == [str(raised.value)]
    snowflake.mend()
    shop.load()
    assert shop.live("id") == [(1,), (2,)]
