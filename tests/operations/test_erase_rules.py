"""Erase deletes only what it can show to be the person's. The rest it leaves and names, until that is dealt with."""

import os
import random
from collections import Counter
from itertools import count

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from rowcall.cli.app import app
from rowcall.operations.erase import run as engine
from rowcall.operations.rollback import roll_back
from rowcall.operations.status import read_status
from rowcall.operations.unload import unload
from rowcall.warehouse.duckdb import DuckDBSession
from tests.support.adopted import config
from tests.support.cut_off import Killed
from tests.support.lakehouse import Lake
from tests.support.project import TestProject, seeds
from tests.support.values import DATED_KEYS

ANN = "ann@example.com"
C, V = "{{ source('s', 'c') }}", "{{ source('s', 'v') }}"
NEWER = "{% if is_incremental() %} where _fivetran_synced > (select max(_fivetran_synced) from {{ this }}) {% endif %}"
INCREMENTAL = config(materialized="incremental")


class People(TestProject):
    """The tables `c` and `v`, whose files each are newer than the last."""

    def __init__(self, root, key=("id",), history=False, **models):
        super().__init__(root)
        tables = {"c": {"files": "c*", "key": list(key), "history": history}, "v": {"files": "v*", "key": ["id"]}}
        self.configure(sources={"s": {"url": "in", "tables": tables}})
        self.write("dbt/models/s.yml", "sources: [{name: s, schema: raw_s, tables: [{name: c}, {name: v}]}]")
        for name, sql in models.items():
            self.write(f"dbt/models/marts/m/{name}.sql", sql)
        self._times, self._builds = count(1_700_000_000, 60), bool(models)

    def put(self, name, text=None):
        if text is not None:
            self.write(f"in/{name}", text)
        os.utime(self.root / "in" / name, (time := next(self._times), time))
        report = self.load("s")
        assert not report.failures and not (self._builds and self.build().failures)
        return report

    def erase(self, where=f"email={ANN}", table="s.c"):
        return engine.erase(self.settings, engine.prepare(self.settings, table, where))

    def table(self, name, columns="*"):
        return sorted(self.rows(f"select {columns} from {name}"), key=repr)

    def holding(self, text):
        with self.warehouse.read() as db:
            tables = [table for table, entry in db.catalog().items() if not entry.is_view]
            return [str(t) for t in tables if db.value(f"select count(*) from {t} r where contains(r::text, '{text}')")]

    def attention(self):
        with self.warehouse.read() as db:
            return read_status(db, self.settings).attention

    def command(self, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root)
            return CliRunner().invoke(app, arguments)


@pytest.mark.extended
def test_no_rollback_brings_back_a_person_whose_file_was_unloaded(tmp_path):
    people = People(tmp_path, contacts=f"select id, name from {C} where not _fivetran_deleted")
    people.put("c1.csv", "id,email,name\n1,bo@example.com,Bo Berg\n")
    people.put("c2.csv", f"id,email,name\n1,{ANN},Annabel Quist\n")
    unload(people.settings, "s", ["c2.csv"])
    assert people.erase().left == []
    assert (people.holding("Annabel"), people.attention()) == ([], [])
    roll_back(people.settings, "m")
    assert people.table("m.contacts") == [("1", "Bo Berg")]


@pytest.mark.extended
def test_a_stranger_with_the_same_values_stays_and_a_stored_sum_is_named_until_it_is_built_anew(tmp_path):
    both = f"select id, country, _fivetran_synced from {C} union all select id, country, _fivetran_synced from {V}"
    late = "{% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}"
    never = "{% if is_incremental() %} limit 0 {% endif %}"
    people = People(
        tmp_path,
        parties=f"{INCREMENTAL} from ({both}) {NEWER}",
        daily=f"{INCREMENTAL} select day, sum(spent::int) as spent from {C} {late} group by 1",
        visits=f"{INCREMENTAL} select count(*) as n from (select 1 from {C}) {never}",
    )
    people.write("in/v.csv", "id,country\n1,US\n")
    people.put("c.csv", f"id,email,country,spent,day\n1,{ANN},US,900,1\n2,bo@example.com,DE,20,1\n")
    left = people.erase().left
    assert people.table("m.parties", "id, country") == [("1", "US"), ("1", "US"), ("2", "DE")]
    assert sorted(line.split("--select ")[1].split()[0] for line in left) == ["daily", "parties", "visits"]
    [attention] = people.attention()
    assert "is not finished" in attention and ANN not in attention and attention in people.build().notes

    assert people.erase("email=nobody@example.com").left == []
    assert people.attention() == [attention]
    people.build(select="daily parties visits", full_refresh=True)
    assert (people.erase().left, people.attention()) == ([], [])
    assert people.table("m.parties", "id, country") == [("1", "US"), ("2", "DE")]
    assert (people.table("m.daily"), people.table("m.visits")) == ([("1", 20)], [(1,)])


@pytest.mark.extended
def test_the_next_guest_in_the_room_loads_and_her_old_rows_stay_out(tmp_path):
    people = People(tmp_path, key=("room", "night"))
    people.put("c1.csv", "room,night,email\n1,x,ann@old.example\n2,x,bo@example.com\n")
    people.put("c2.csv", f"room,night,email\n1,x,{ANN}\n")
    assert people.erase().left == []
    people.load("s", resync=[])
    assert people.holding("ann@") == []
    report = people.put("c3.csv", "room,night,email\n1,x,zed@example.com\n")
    people.load("s", resync=[])
    assert people.table("raw_s.c", "room, email") == [("1", "zed@example.com"), ("2", "bo@example.com")]
    assert "loaded 1 row with an erased row's key" in report.warnings[0]
    assert people.holding("ann@") == []


@pytest.mark.extended
def test_the_guest_before_her_stays_in_every_history_and_is_named(tmp_path):
    people = People(
        tmp_path,
        key=("room",),
        history=True,
        log=f"{INCREMENTAL} select room, email, _fivetran_synced from {C} {NEWER}",
        names=f"{INCREMENTAL} select room, name, _fivetran_synced from {C} {NEWER}",
    )
    people.put("c1.csv", "room,email,name\n1,zed@example.com,Zed Zimmer\n2,bo@example.com,Bo Berg\n")
    people.put("c2.csv", f"room,email,name\n1,{ANN},Annabel Quist\n")
    left = people.erase().left
    assert {line.split()[0] for line in left} == {"m.log", "m.names", "raw_s.c__history"}
    assert people.holding(ANN) == []
    for table, column in (("m.log", "email"), ("raw_s.c__history", "email"), ("m.names", "lower(name)")):
        assert [value for (value,) in people.table(table, column) if value.startswith("zed")]
    assert {line.split()[0] for line in people.erase().left} == {line.split()[0] for line in left}

    assert "Nothing was accepted" in str(people.command("erase", "s.c", "--accept").exception)
    assert "Ended 1 erasure" in people.command("erase", "s.c", "--accept", "--yes").output
    assert people.attention() == []
    assert people.rows("from rowcall.commands where command = 'erase s.c --accept'")


@pytest.mark.extended
def test_a_guest_before_her_who_gave_no_address_stays(tmp_path):
    people = People(tmp_path, key=("room",), history=True)
    people.put("c1.csv", "room,email,name\n1,,Zed Zimmer\n")
    people.put("c2.csv", f"room,email,name\n1,{ANN},Annabel Quist\n")
    assert people.erase().left[0].startswith("raw_s.c__history has 1 row under their key")
    assert people.table("raw_s.c__history", "name") == [("Zed Zimmer",)]


@pytest.mark.extended
def test_keys_that_a_model_makes_the_same_are_left_and_named(tmp_path):
    people = People(tmp_path, log=f"{INCREMENTAL} select lower(id) as id, name, _fivetran_synced from {C} {NEWER}")
    people.put("c.csv", f"id,email,name\naB,{ANN},Ann\nAb,bo@example.com,Bo\n")
    assert people.erase().left[0].startswith("m.log may still have")
    assert people.table("m.log", "name") == [("Ann",), ("Bo",)]


@pytest.mark.extended
def test_an_address_or_a_name_is_the_same_in_any_letter_case_and_an_id_is_not(tmp_path):
    people = People(tmp_path)
    people.put("c1.csv", "id,email,name\naB3,v,w\nAb3,x,y\n1,ANN@example.com,z\n2,z,Bo Berg\n")
    for where in ("email=Ann@Example.com", "name=bo berg", "id=aB3"):
        assert people.erase(where).left == []
    assert people.table("raw_s.c", "id") == [("Ab3",)]
    report = people.put("c2.csv", f"id,email,name\n8,{ANN},\n9,,BO BERG\nAB3,,\n")
    assert people.table("raw_s.c", "id") == [("AB3",), ("Ab3",)]
    assert "loaded 1 row" in report.warnings[0]


@pytest.mark.extended
def test_a_model_that_names_a_table_outright_loses_the_person_or_is_named(tmp_path):
    people = People(
        tmp_path,
        named="select id, email from raw_s.c",
        logged=f"{INCREMENTAL} select id, name, _fivetran_synced from raw_s.c {NEWER}",
        in_a_text="select id, name from query_table('raw_s.c')",
    )
    people.put("c.csv", f"id,email,name\n1,{ANN},Annabel Quist\n2,bo@example.com,Bo\n")
    people.write("dbt/models/marts/m/of_address.sql", "select name from m.logged")
    people.build()
    assert people.erase("id=1").left == []
    assert people.holding(ANN) == people.holding("Annabel") == []
    assert [len(people.table(f"m.{name}")) for name in ("named", "logged", "in_a_text", "of_address")] == [1] * 4


@pytest.mark.extended
def test_a_table_that_only_her_other_values_gave_away_stays_named(tmp_path):
    people = People(tmp_path)
    people.put("c.csv", f"id,email,name\n1,{ANN},Annabel Quist\n")
    people.rows("create table main.mine as select name from raw_s.c")
    for _ in range(2):
        assert people.erase("id=1").left[0].startswith("main.mine has the person's values in name")
    people.rows("drop table main.mine")
    assert (people.erase("id=1").left, people.attention()) == ([], [])


@pytest.mark.extended
def test_an_erasure_that_is_cut_off_needs_attention_until_it_is_run_again(tmp_path, monkeypatch):
    def die(*_, **__):
        raise Killed

    people = People(tmp_path, people=f"select id, email from {C}")
    lake = Lake(people)
    people.put("c.csv", f"id,email\n1,{ANN}\n2,bo@example.com\n")
    lake.update()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(engine, "build", die)
        people.erase()
    notes = people.build().notes
    lake.update()
    [attention] = people.attention()
    assert "Run it again with the same value" in attention and attention in notes
    assert (people.erase().left, people.attention(), lake.holding(ANN)) == ([], [], [])


@pytest.mark.extended
def test_the_preview_says_that_an_inner_join_takes_other_rows_along(tmp_path):
    people = People(
        tmp_path,
        served=f"select v.id from {V} v join {C} c on v.manager = c.id",
        every=f"select v.id, c.email from {V} v left join {C} c on v.manager = c.id",
    )
    people.write("in/v.csv", "id,manager\n7,1\n")
    people.put("c.csv", f"id,email\n1,{ANN}\n")
    output = " ".join(people.command("erase", "s.c", "--where", f"email={ANN}").output.split())
    assert "Other rows go too, no matter whose they are: served can keep a row only while an inner join" in output


@pytest.mark.extended
@pytest.mark.parametrize("seed", seeds(4))
def test_of_large_tables_exactly_her_rows_go_and_no_version_is_made_whole(tmp_path, monkeypatch, seed):
    """Dated keys, the same values in many rows, NULL beside empty text, and a key of hers that is then used again."""
    chance = random.Random(seed)
    people = People(
        tmp_path,
        key=("order_no",),
        orders=config(materialized="incremental", unique_key="order_no")
        + f"select order_no, note, cents::hugeint as cents, _fivetran_synced from {C} {NEWER}",
        log=f"{INCREMENTAL} select email collate nocase as email, note, _fivetran_synced from {C} {NEWER}",
    )
    (tmp_path / "in").mkdir()
    keys = [key for (key,) in duckdb.sql(f"select {DATED_KEYS} from range(104000) t(n)").fetchall()]
    hers = chance.sample(keys[4000:7600], 5)
    owners = {key: ANN if key in hers else f"p{number % 9000}@example.com" for number, key in enumerate(keys)}
    orders, log, states = {}, [], []

    def deliver(number, rows):
        names = ["order_no", "email", "note", "cents"]
        pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names), tmp_path / f"in/c{number}.parquet")
        people.put(f"c{number}.parquet")

    def assert_has(state):
        expected_orders, expected_log = state
        assert Counter(people.rows("select order_no, note, cents from m.orders")) == Counter(
            (key, *rest) for key, (email, *rest) in expected_orders.items() if email != ANN
        )
        assert Counter(people.rows("select email, note from m.log")) == Counter(r for r in expected_log if r[0] != ANN)

    for number in range(3):
        some = list(dict.fromkeys([*chance.sample(keys[4000:7600], 300), *hers[:2]])) if number else keys
        rows = [(key, owners[key], chance.choice([None, "", "a", "A"]), chance.choice([0, -1])) for key in some]
        rows = [row for row in rows if orders.get(row[0]) != row[1:]]
        deliver(number, rows)
        orders |= {key: tuple(rest) for key, *rest in rows}
        log += [(email, note) for _, email, note, _ in rows]
        states.append((dict(orders), list(log)))

    monkeypatch.setattr(DuckDBSession, "unshare_versions", lambda *_: pytest.fail("A version was made whole."))
    assert people.erase().left == []
    assert people.holding(ANN) == []
    assert_has(states[-1])
    deliver(3, [(hers[0], "zed@example.com", "new", -1), (hers[1], ANN.upper(), "new", 0)])
    assert_has((orders | {hers[0]: ("zed@example.com", "new", -1)}, [*log, ("zed@example.com", "new")]))
    for publication in (1, 2):
        roll_back(people.settings, "m", publication)
        assert_has(states[publication - 1])
