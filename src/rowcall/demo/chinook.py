"""The chinook example: a music store's database, on a scratch Postgres, through its write-ahead log."""

import re
from dataclasses import replace
from pathlib import Path

import psycopg

from rowcall.config.postgres import PostgresSource
from rowcall.config.read import read_project
from rowcall.core.errors import SettingsError
from rowcall.demo.chinook_samples import write_samples
from rowcall.demo.example import Example, Workspace
from rowcall.demo.postgres_server import find_postgres, postgres_server
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.postgres import forget_position
from rowcall.sources.postgres.removal import accept_move

SCRIPT = "chinook/Chinook_PostgreSql.sql"

_BEST_SELLING = """
select tracks.artist_name as artist, count(*) as tracks_sold, sum(lines.line_total) as revenue
from chinook.fct_invoice_lines as lines
join chinook.dim_track as tracks on tracks.track_key = lines.track_key
group by tracks.artist_name
order by revenue desc, artist limit 5
"""
_PRICES = """
select track_name as track, tracks.unit_price as price, start_timestamp as since, invoiced_at as sold
from chinook.fct_invoice_lines as lines
join chinook.dim_track as tracks on tracks.track_key = lines.track_key
where tracks.track_id = 1 and tracks.start_timestamp > '1900-01-01'
qualify row_number() over (order by sold desc) <= 2
order by sold
"""
_NEW_INVOICE = """
with bought as (
    select track_id, unit_price from track
    order by track_id = %(track)s desc, md5(track_id || ':' || %(number)s) limit 3
),
sale as (
    insert into invoice (invoice_id, customer_id, invoice_date, billing_city, billing_country, total)
    select (select max(invoice_id) + 1 from invoice), customer_id, now() at time zone 'UTC', city, country,
        (select sum(unit_price) from bought)
    from customer order by md5(customer_id || ':' || %(number)s) limit 1
    returning invoice_id
)
insert into invoice_line (invoice_line_id, invoice_id, track_id, unit_price, quantity)
select (select max(invoice_line_id) from invoice_line) + row_number() over (), invoice_id, track_id, unit_price, 1
from sale, bought
"""


def prepare(workspace: Workspace) -> Example:
    off = Example(
        name="chinook",
        description="left out, since Postgres is not installed",
        title="The best-selling artists",
        query=_BEST_SELLING,
        environment={"CHINOOK_URL": ""},
    )
    if not find_postgres():
        return off
    url = workspace.stack.enter_context(postgres_server()).url()
    workspace.stack.callback(_forget_slot, workspace.project_dir)
    script = workspace.real(SCRIPT)
    fill_store(url, script)
    _accept_new_server(workspace.project_dir, url)

    def drip(number: int) -> str:
        with psycopg.connect(url) as connection:
            connection.execute(_NEW_INVOICE, {"number": number, "track": 0})
            if number % 3:
                return "an invoice"
            connection.execute("update track set unit_price = unit_price + 0.1 where track_id = %s", [number])
            return "an invoice and a new price"

    def change_a_price_twice() -> None:
        with psycopg.connect(url, autocommit=True) as connection:
            for number in (1, 2):
                connection.execute("update track set unit_price = unit_price + 0.2 where track_id = 1")
                connection.execute(_NEW_INVOICE, {"number": -number, "track": 1})

    return replace(
        off,
        description=f"{'the Chinook database' if script else 'a sample store'} in a scratch Postgres, through its log",
        environment={"CHINOOK_URL": url},
        after_first_load=None if script else change_a_price_twice,  # The real data keep their known totals.
        more_results={"A price that changed twice before the build, and a sale at each": _PRICES},
        drip=drip,
    )


def fill_store(url: str, script: Path | None = None) -> None:
    """Fills an empty database with samples, or by Chinook's own script."""
    with psycopg.connect(url, client_encoding="UTF8") as connection:
        if script is None:
            write_samples(connection)
            return
        # Up to psql's \c, the script drops and creates a database of its own.
        statements = re.split(r"(?m)^\\c .*$", script.read_text(encoding="utf-8-sig", errors="replace"))[-1]
        try:
            connection.execute(statements)
        except psycopg.Error as error:
            raise SettingsError(f"{script} did not run: {error.diag.message_primary}") from None


def _accept_new_server(project_dir: Path, url: str) -> None:
    """An earlier demo in this folder synced a server that has ended."""
    if (project_dir / "rowcall.yml").exists():
        project = read_project("local", start=project_dir)
        accept_move(replace(project, sources={"chinook": PostgresSource.model_validate({"url": url})}), "chinook")


def _forget_slot(project_dir: Path) -> None:
    """The slot ends with its server."""
    if (project_dir / "rowcall.yml").exists():
        with open_warehouse(read_project("local", start=project_dir)).write() as db:
            forget_position(db, "chinook")
