"""The chinook pipeline's story, which every warehouse must tell alike."""

from decimal import Decimal

from tests.support.postgres import sync

MARTS = ("dim_track", "dim_customer", "dim_employee", "dim_date", "fct_invoice_lines")
FACTS = "select * from chinook.fct_invoice_lines order by invoice_line_id"


def run(project):
    sync(project, "chinook")
    report = project.build()
    assert not report.failures, report.errors
    return report


def check_first_build(project, store):
    count, total = store.rows("select count(*), sum(unit_price * quantity) from invoice_line")[0]
    facts = "select count(*), cast(sum(line_total) as decimal(18, 2)) from chinook.fct_invoice_lines"
    assert project.rows(facts) == [(count, total)]
    for table in ("track", "customer", "employee"):
        assert project.value(f"select count(*) from chinook.dim_{table}") == store.value(
            f"select count(*) from {table}"
        )
    leap_day = "select day_of_week, quarter_number, is_weekend from chinook.dim_date where date_key = 20240229"
    assert project.rows(leap_day) == [(4, 1, False)]


def check_history(project, store):
    """An artist is renamed, a price changed and a customer deleted. Then both tracks are sold again."""
    facts = project.rows(FACTS)
    old_name = store.value("select name from artist where artist_id = 1")
    of_artist = [
        row[0] for row in store.rows("select track_id from track join album using (album_id) where artist_id = 1")
    ]
    repriced, old_price = store.rows(
        "select track_id, unit_price from invoice_line where track_id <> all(%s) order by 1 limit 1", [of_artist]
    )[0]
    store.run(
        f"""update artist set name = 'Renamed' where artist_id = 1;
        update track set unit_price = 5 where track_id = {repriced};
        alter table invoice drop constraint invoice_customer_id_fkey; delete from customer where customer_id = 2"""
    )
    run(project)

    def versions(table, column, key):
        return project.rows(f"select {column}, is_current from chinook.{table} where {key} order by start_timestamp")

    assert project.rows(
        "select artist_name, dbt_valid_to is null from history.snap_artist where artist_id = 1 order by dbt_valid_from"
    ) == [(old_name, False), ("Renamed", True)]
    assert versions("dim_track", "artist_name", f"track_id = {of_artist[0]}") == [(old_name, False), ("Renamed", True)]
    assert versions("dim_track", "unit_price", f"track_id = {repriced}") == [(old_price, False), (Decimal(5), True)]
    assert project.value("select count(*) from chinook.dim_track where not is_current") == len(of_artist) + 1
    assert versions("dim_customer", "customer_id", "customer_id = 2") == [(2, False)]
    assert project.rows(FACTS) == facts

    store.run(
        f"""insert into invoice (invoice_id, customer_id, invoice_date, total)
        values (9000, 1, now() at time zone 'UTC', 6);
        insert into invoice_line values (9001, 9000, {of_artist[0]}, 1, 1), (9002, 9000, {repriced}, 5, 1)"""
    )
    run(project)
    assert project.rows(FACTS)[:-2] == facts
    assert project.rows(
        "select t.is_current from chinook.fct_invoice_lines as f join chinook.dim_track as t"
        " on t.track_key = f.track_key where f.invoice_id = 9000"
    ) == [(True,), (True,)]


def check_two_prices(project, store):
    """A price changes twice between two builds, and the track is sold at each."""
    for id, price in ((9100, 7), (9101, 8)):
        store.run(f"update track set unit_price = {price} where track_id = 2")
        store.run(
            f"""insert into invoice (invoice_id, customer_id, invoice_date, total)
            values ({id}, 1, now() at time zone 'UTC', {price});
            insert into invoice_line values ({id}, {id}, 2, {price}, 1)"""
        )
    run(project)
    assert project.rows(
        "select f.unit_price, t.unit_price, t.is_current from chinook.fct_invoice_lines as f"
        " join chinook.dim_track as t on t.track_key = f.track_key where f.invoice_id >= 9100 order by 1"
    ) == [(7, 7, False), (8, 8, True)]
