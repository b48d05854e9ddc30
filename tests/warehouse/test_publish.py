"""What an adapter must bring to an address, and what it must leave alone."""

import pytest

from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Placement, WarehouseError


def copies(db, *names, to="shop"):
    catalog, origins = db.catalog(), [Relation("work", name) for name in names]
    return [
        Placement(Relation(to, r.name), None if catalog[r].is_view else r, db.describe(r, {"work": to}))
        for r in origins
    ]


def test_publishing_replaces_and_drops_only_what_it_names(warehouse):
    a, b = Relation("marts", "a"), Relation("marts", "b")
    with warehouse.write() as db:
        db.ddl("create schema marts")
        db.ddl("create table marts.a as select 1 as n")
        db.ddl("create view marts.b as select n + 1 as n from marts.a")
        db.publish(
            [Placement(Relation("shop", n), rows) for n, rows in zip("abc", (a, b, a), strict=True)], together=True
        )
        db.ddl("create table shop.theirs as select 0 as n")
        db.execute("update marts.a set n = 5")
        db.publish([Placement(Relation("shop", "a"), a)], [Relation("shop", "c")], together=True)
        published = sorted(relation.name for relation in db.relations() if relation.schema == "shop")
        assert {name: db.value(f"select n from shop.{name}") for name in published} == {"a": 5, "b": 2, "theirs": 0}


def test_constraints_indexes_comments_and_views_come_with_the_rows(project):
    with project.warehouse.write() as db:
        db.ddl(
            """create schema work;
            create table work."Parent" (id int primary key, "a.b" varchar check ("a.b" <> ''), twice int as (id * 2));
            create table work.child (id int references work."Parent" (id), n int not null);
            create unique index "by n" on work.child (n);
            create view work.v (key) as select id from work."Parent";
            comment on view work.v is 'it''s'; comment on column work.child.n is 'a number';
            insert into work."Parent" values (1, 'x'); insert into work.child values (1, 1)"""
        )
        for _ in range(2):
            db.publish(copies(db, "child", "parent", "v"), together=True)
        for name in ("child", "parent", "v"):
            copy, origin = (db.describe(Relation(s, name)).lower().replace(r"\"", "") for s in ("shop", "work"))
            assert copy == origin.replace("work", "shop")
        db.execute("insert into work.parent values (2, 'y')")
        assert db.rows("from shop.v") == [(1,)]

        db.publish(copies(db, "parent"), together=True)  # The child keeps its rows and its key.
        assert db.rows("select * from shop.parent left join shop.child using (id) order by id") == [
            (1, "x", 2, 1),
            (2, "y", 4, None),
        ]
        db.ddl("delete from work.child; delete from work.parent where id = 1")
        with pytest.raises(WarehouseError):
            db.publish(copies(db, "parent"), together=True)
        assert db.value("select count(*) from shop.v") == 2
        db.restore(copies(db, "parent"))
        assert db.rows("select key, n from shop.v, shop.child") == [(2, 1)]
        assert "FOREIGN KEY (id)" in db.describe(Relation("shop", "child"))  # For its next publication.


def test_a_checksum_sees_values_that_change_places_and_not_the_order_of_rows(warehouse):
    with warehouse.write() as db:
        one, reordered, swapped = (
            db.checksum(f"(values {rows}) as t(a, b)")
            for rows in ("(1, 2), (3, 4)", "(3, 4), (1, 2)", "(1, 4), (3, 2)")
        )
    assert one == reordered != swapped


@pytest.mark.parametrize("relation", [Relation("a", "b"), Relation("a.b", 'c"d', "e")])
def test_a_name_is_read_back_from_its_text(relation):
    assert Relation.parse(str(relation)) == relation


def test_a_text_that_reads_like_a_foreign_key_is_published_as_it_is(project):
    text = "é, FOREIGN KEY (a) REFERENCES b(a)"
    with project.warehouse.write() as db:
        db.ddl(f"create schema work; create table work.t (note varchar default '{text}')")
        db.publish(copies(db, "t"), together=True)
        db.execute("insert into shop.t default values")
        assert db.rows("from shop.t") == [(text,)]


def test_definitions_read_together_are_those_read_singly_and_do_not_outlast_the_block(project):
    names = [Relation("work", name) for name in ("a", "b", "v")]

    def read(db):
        return [(db.describe(name, {"work": "shop"}), db.columns(name), db.required_columns(name)) for name in names]

    with project.warehouse.write() as db:
        db.ddl(
            """create schema work; create schema other;
            create table work."A" (id int primary key, n int not null); create table other.a (word varchar);
            create table work.b (z date, id int references work."A" (id)); create index by_z on work.b (z);
            create view work.v as from work.b; comment on column work.b.z is 'A day'"""
        )
        singly = read(db)
        with db.same_definitions(but_for="rowcall_kept"):
            assert read(db) == singly
            db.ddl("create schema rowcall_kept; create table rowcall_kept.a_1 as from work.a")
            assert list(db.columns(Relation("rowcall_kept", "a_1"))) == ["id", "n"]
        db.ddl("create or replace view work.v as select 1 as one")
        assert list(db.columns(names[2])) == ["one"]
