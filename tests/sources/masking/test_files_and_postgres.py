"""Excluded and hashed columns of files and of Postgres. A value is looked for in every table and every file."""

import hashlib
import re

import pytest

from rowcall.core.errors import RowcallError, SettingsError
from rowcall.ledger.masks import Mask
from rowcall.operations.erase import run as erasing
from rowcall.operations.load import load
from rowcall.operations.verify import verify
from rowcall.raw.masking.masker import Masker
from tests.support.masking import holding
from tests.support.postgres import postgres, postgres_cluster  # noqa: F401

ANN, BOB = "ann@example.org", "bob@example.org"
MASKS = {"exclude_columns": ["PIN"], "hash_columns": ["email"]}


@pytest.fixture
def shop(project, tmp_path):
    """Gives a way to set the table `people` and to put a file, which then loads."""
    (landing := tmp_path / "landing").mkdir()

    def deliver(delivery=(), /, **settings):
        for name, text in dict(delivery).items():
            (landing / name).write_text(text)
        table = {"files": "*.csv", "key": ["id"], "columns": {"id": "integer"}, "max_bad_rows": 0.9} | settings
        project.configure(sources={"shop": {"url": str(landing), "history": True, "tables": {"people": table}}})
        return load(project.settings, "shop")

    return deliver


def test_a_masked_value_of_a_file_is_stored_nowhere(project, shop):
    rows = f"id,Email,pin\n1,{ANN},pin-4711\nx,{BOB},pin-4712\n3,{BOB},pin-4713,too many\n4,,pin-4714\n"
    assert not shop({"1.csv": rows}, **MASKS).failures
    assert not shop({"2.csv": f"id,Email,pin\n1,{BOB},pin-4715\n5,{ANN},pin-4716\n"}, **MASKS).failures
    assert holding(project, ANN, BOB, "pin-47") == []
    [(ann,), (bob,)] = project.rows("select email from raw_shop.people__history where id = 1 order by _fivetran_start")
    assert project.rows("select id, email from raw_shop.people order by 1") == [(1, bob), (4, None), (5, ann)]
    assert re.fullmatch("[0-9a-f]{64}", ann) and ann not in (bob, hashlib.sha256(ANN.encode()).hexdigest())
    bad, unsplit = project.rows("select record from rowcall.quarantine order by line")
    assert bob in bad[0] and "withheld" in unsplit[0]
    assert [bool(found.differences) for found in verify(project.settings, "shop").tables] == [False]


def test_the_recipe_of_a_hash_stays():
    """`openssl dgst -sha256 -hmac key` gives both parts."""
    hashed = Masker(Mask(hashed=frozenset("a")), b"key").hash("a", "42")
    assert hashed == "f2991b7ce981d0b5adc5e6a0f31acaeb407bfc21354bbcc31a0c43eab666d53a"


def test_a_file_that_lacks_a_masked_column_is_refused(project, shop):
    [failure] = shop({"1.csv": f"id,mail,pin\n1,{ANN},pin-4711\nx,{ANN},\n"}, **MASKS).failures
    assert "it lacks email, which `exclude_columns` or `hash_columns` names" in failure
    assert holding(project, ANN) == []


@pytest.mark.parametrize(
    "settings", [{"exclude_columns": ["id"]}, {"files": "{email}/*.csv"} | MASKS, MASKS | {"hash_columns": ["PIN"]}]
)
def test_a_column_whose_values_must_be_stored_cannot_be_masked(shop, settings):
    with pytest.raises(SettingsError, match=r"sources\.shop\.tables\.people"):
        shop(**settings)


@pytest.mark.extended
def test_values_that_were_stored_before_are_masked_and_erased_rows_stay_out(project, shop, tmp_path):
    cy = "cy@example.org"
    shop({"1.csv": f"id,email,pin\n1,{ANN},pin-4711\n2,{BOB},pin-4712\nx,{BOB},pin-4713\n3,{cy},pin-4714\n"})
    shop({"2.csv": f"id,email,pin\n2,{BOB},pin-4715\n"})
    erasing.erase(project.settings, erasing.prepare(project.settings, "shop.people", f"email={cy}"))
    with pytest.raises(RowcallError, match="erased by their email, and would come back"):
        shop(exclude_columns=["email"])
    (tmp_path / "landing" / "1.csv").unlink()
    report = shop({"3.csv": f"id,email,pin\n7,{ANN},pin-4716\n8,{cy.upper()},pin-4717\n"}, **MASKS)
    assert not report.failures and report.tables[0].counts.erased == 1
    assert holding(project, ANN, BOB, cy, "pin-47") == []
    groups = "select list(id order by id) from raw_shop.people group by email order by 1"
    assert project.rows(groups) == [([1, 7],), ([2],)]
    assert project.rows(groups.replace("id order", "distinct id order").replace("people", "people__history")) == [
        ([1, 7],),
        ([2],),
    ]

    erasing.erase(project.settings, erasing.prepare(project.settings, "shop.people", f"email={ANN}"))
    shop({"4.csv": f"id,email,pin\n9,{ANN},pin-4718\n"}, **MASKS)
    assert project.rows(groups) == [([2],)]
    with pytest.raises(RowcallError, match="Put it back into `hash_columns`"):
        shop()


@pytest.mark.extended
def test_hashes_of_postgres_equal_those_of_a_file_and_are_verified(project, postgres, tmp_path):  # noqa: F811
    (tmp_path / "people.csv").write_text(f"email,born,score\n{ANN},31/01/1990,1.5\n")
    masks = {"hash_columns": ["email", "born", "score"]}
    file = {"files": "*.csv", "columns": {"born": "date", "score": "float"}} | masks

    def sync(**table):
        app = {"url": postgres.url, "history": True, "tables": {"people": table}}
        project.configure(sources={"shop": {"url": str(tmp_path), "tables": {"people": file}}, "app": app})
        return load(project.settings, "app").failures

    postgres.run(
        f"""create table people (email text primary key, born date, score numeric(5,2), n int);
        insert into people values ('{ANN}', '1990-01-31', 1.5, 1), ('gone@example.org', null, null, 1)"""
    )
    assert not sync()
    postgres.run("delete from people where born is null; update people set n = 2")
    assert not sync(**masks)
    postgres.run(f"insert into people values ('{BOB}', 'infinity', 2, 1); update people set n = 3 where n = 2")
    assert not sync(**masks) and not load(project.settings, "shop").failures
    assert project.rows("select n from raw_app.people join raw_shop.people using (email, born, score)") == [(3,)]
    versions = "select list(n order by _fivetran_start) from raw_app.people__history group by email order by 1"
    assert project.rows(versions) == [([1],), ([1],), ([1, 2, 3],)]
    assert not verify(project.settings, "app").failures
    project.rows("update raw_app.people set born = 'x' where n = 3")
    assert "1 different" in verify(project.settings, "app").failures[0]

    postgres.run("alter table people rename born to birthday; alter table people add born text")
    assert "is now named birthday" in sync(**masks)[0]
    postgres.run("alter table people drop born; update people set n = 4")
    assert not sync(hash_columns=["email", "birthday", "score"])
    assert holding(project, "example.org", "1990-01-31") == []
