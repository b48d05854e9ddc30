"""The commands of docs/your-own-data.md, as they stand there."""

import os
import re
import shutil

import pytest

from rowcall.sandbox.run import run_sandbox
from tests.support.http_api import serving_deals
from tests.support.manual import run_page
from tests.support.project import TestProject
from tests.support.stores import Bucket

pytestmark = pytest.mark.extended


def test_the_tutorial_works_for_a_bucket_for_postgres_and_for_an_api(aws, postgres, prefect, tmp_path):
    bucket = Bucket()
    bucket.put("orders_2024-01-31.csv", "Order ID;Total\n1;10,50\n2;3\n")
    bucket.put("orders_2024-02-01.csv", "Order ID;Total\n2;4\n")
    postgres.run(
        """create table users (id int primary key, name text, password_hash text, password_changed_at date);
        insert into users values (1, 'Al', 'hash-4711', '2024-01-31');
        create table "Order" ("Group" text, api_key text); insert into "Order" values ('a', 'key-4711')"""
    )
    with serving_deals() as api:
        api.put(*({"id": n, "amount": n * 1.5} for n in range(1, 6)))
        variables = {"EXPORTS": bucket.url, "DATABASE_URL": postgres.url, "CRM_URL": api.url, "CRM_TOKEN": api.token}
        done = run_page("your-own-data.md", tmp_path, as_installed=True, **variables)

    project = TestProject(tmp_path / "acme")
    assert project.rows("select order_id, total from staging.stg_vendor__orders order by 1") == [(1, 10.5), (2, 4)]
    assert "Held back sales: join_drops_rows in revenue" in done.stdout + done.stderr
    assert project.rows("select * from sales.revenue order by 1") == [("DE", 15), ("FR", 90)]
    assert project.rows("select * from crm.won") == [(22.5,)]
    assert project.rows('select "group" from staging.stg_app__order') == [("a",)]
    assert len(project.rows("select * from staging.stg_app__users")[0]) == 4
    assert "4711" not in repr(project.rows("from raw_app.users") + project.rows('from raw_app."order"'))
    password = re.search(r":(\w+)@", postgres.url)[1].encode()
    holders = [f.name for f in project.root.rglob("*") if f.is_file() and password in f.read_bytes()]
    assert holders == [".env"]
    assert password.decode() not in done.stdout + done.stderr

    shutil.rmtree(project.root / ".rowcall")  # As in a clone.
    (project.root / ".env").unlink()
    assert {model.status for model in run_sandbox(project.without_sources, "ci", empty=True).models} == {"passed"}


def test_check_says_how_to_mend_each_failure(project, aws):
    bucket = Bucket()
    bucket.put("exports/orders.csv", "id\n1\n")
    table = {"t": {"files": "*.csv"}}
    project.configure(
        sources={
            "fine": {"url": f"{bucket.url}/exports", "tables": table},
            "astray": {"url": bucket.url, "queue": f"{os.environ['AWS_ENDPOINT_URL']}/1/none", "tables": table},
            "gone": {"url": "s3://no-such-bucket", "tables": table},
        }
    )
    project.write("dbt/models/lost.sql", "select * from {{ ref('nowhere') }}")
    printed = project.cli("check", exits=1).stdout
    assert re.findall(r"^FAIL +(.*)", printed, re.MULTILINE) == ["astray", "astray's queue", "gone", "dbt"]
    assert "ok    fine: 1 file" in printed
    assert "Globs start below the url" in printed
