"""Syncing Postgres."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.measure import ROWCALL, Bench, Timing, expect, project_with, timed
from rowcall.config.read import read_project
from rowcall.demo.postgres_server import ScratchPostgres, postgres_server
from rowcall.ledger.connect import open_warehouse

_TABLE = "create table orders (id bigint primary key, customer int, total numeric(10,2), status text, at timestamptz)"
_INSERT = """insert into orders
select n, n %% 50000, n %% 100000 / 100.0, 'status ' || n %% 7, '2024-01-01'::timestamptz + n * interval '1 second'
from generate_series(%s::bigint, %s::bigint) as n"""
_TRANSACTION_CHANGES = 1000


@contextmanager
def _database(server: ScratchPostgres, rows: int) -> Iterator["psycopg.Connection[object]"]:
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute("drop database if exists bench with (force)")
        admin.execute("create database bench")
    with psycopg.connect(server.url("bench"), autocommit=True) as db:
        db.execute(_TABLE)
        db.execute(_INSERT, [1, rows])
        db.execute("vacuum analyze")
        yield db


def _copy_out(server: ScratchPostgres, query: str, scratch: Path) -> Timing:
    """The least that any client must wait for: psql takes the bytes, and drops them."""
    psql = shutil.which("psql", path=server.programs) or "psql"
    return timed([psql, server.url("bench"), "-X", "-o", "/dev/null", "-c", query], scratch)


def first_sync(bench: Bench) -> None:
    rows = 5_000_000
    with postgres_server() as server, _database(server, rows):

        def sync(scratch: Path) -> Timing:
            timing = timed([*ROWCALL, "load"], project_with(scratch, "bench", {"url": server.url("bench")}))
            expect(scratch, "select count(*) from raw_bench.orders", rows)
            timed([*ROWCALL, "drop-slot", "bench"], scratch)
            return timing

        bench.in_turn(
            f"First sync of {rows:,} rows",
            {"Rowcall": sync, "`COPY TO STDOUT`": lambda scratch: _copy_out(server, "copy orders to stdout", scratch)},
        )


def many_tables(bench: Bench, tables: int = 1000, rows: int = 100) -> None:
    """Each baseline is a database of one table, with all the rows."""
    with postgres_server() as server:

        def sync(count: int, scratch: Path, *, is_first: bool) -> Timing:
            names = ["orders", *(f"orders_{number}" for number in range(1, count))]
            with _database(server, tables * rows // count) as db:
                for name in names[1:]:
                    db.execute(f"create table {name} (like orders including all); insert into {name} table orders")
                timing = timed([*ROWCALL, "load"], project_with(scratch, "bench", {"url": server.url("bench")}))
                if not is_first:
                    for name in names:
                        db.execute(f"update {name} set total = -1 where id = 1")
                    timing = timed([*ROWCALL, "load"], scratch)
                    expect(scratch, "select sum(rows_updated) from rowcall.loads", count)
            expect(scratch, "select sum(rows_inserted) from rowcall.loads", tables * rows)
            expect(scratch, f"select count(*) from raw_bench.{names[-1]} where total < 0", int(not is_first))
            return timing

        for work, baseline, is_first in (
            (f"First sync of {tables:,} tables of {rows} rows", "One table of the same rows", True),
            (f"One changed row in each of {tables:,} tables", "One row in one", False),
        ):
            runs = {"Rowcall": partial(sync, tables, is_first=is_first), baseline: partial(sync, 1, is_first=is_first)}
            bench.in_turn(work, runs)


def verify(bench: Bench, rows: int = 5_000_000) -> None:
    """The wrong value is a cent too much in one row. The time counts only if exactly that is found."""
    with postgres_server() as server, _database(server, rows):

        def sync(scratch: Path) -> Timing:
            return timed([*ROWCALL, "load"], project_with(scratch, "bench", {"url": server.url("bench")}))

        def first(scratch: Path) -> Timing:
            timing = sync(scratch)
            timed([*ROWCALL, "drop-slot", "bench"], scratch)
            return timing

        def find(scratch: Path) -> Timing:
            sync(scratch)
            with open_warehouse(read_project(start=scratch)).write() as db:
                db.execute("update raw_bench.orders set total = total + 0.01 where id = ?", [rows * 2 // 3])
            timing = timed([*ROWCALL, "verify"], scratch, exits=1, prints="0 rows missing, 0 extra and 1 different")
            timed([*ROWCALL, "drop-slot", "bench"], scratch)
            return timing

        bench.in_turn(f"Verify {rows:,} rows, of which one is wrong", {"Rowcall": find, "Their first sync": first})


def changes(bench: Bench) -> None:
    with postgres_server() as server:
        for count in (100_000, 1_000_000):
            _changes(bench, server, count)


def _changes(bench: Bench, server: ScratchPostgres, count: int) -> None:
    peek = """copy (select data from pg_logical_slot_peek_binary_changes('baseline', null, null, 'proto_version', '1',
        'publication_names', (select pubname::text from pg_publication))) to stdout (format binary)"""
    bench.in_turn(
        f"Sync {count:,} changes",
        {
            "Rowcall": partial(_sync_changes, server, count),
            "Postgres handing them over": lambda scratch: _copy_out(server, peek, scratch),
        },
    )


def history(bench: Bench, count: int = 1_000_000) -> None:
    with postgres_server() as server:
        sync = partial(_sync_changes, server, count)
        bench.in_turn(f"Sync {count:,} changes with history", {"Rowcall": partial(sync, history=True), "Without": sync})


def _sync_changes(server: ScratchPostgres, count: int, scratch: Path, *, history: bool = False) -> Timing:
    """Half inserts, 40% updates and 10% deletes, on a table of half as many rows."""
    half = count // 2
    with _database(server, half) as db:
        timed([*ROWCALL, "load"], project_with(scratch, "bench", {"url": server.url("bench"), "history": history}))
        db.execute("select pg_copy_logical_replication_slot(slot_name, 'baseline') from pg_replication_slots")
        step = _TRANSACTION_CHANGES // 2
        for first in range(1, half, step):
            last, split = first + step - 1, first + step * 4 // 5
            with db.transaction():
                db.execute(_INSERT, [half + first, half + last])
                db.execute("update orders set total = total + 1 where id >= %s and id < %s", [first, split])
                db.execute("delete from orders where id between %s and %s", [split, last])
    timing = timed([*ROWCALL, "load"], scratch)
    expect(scratch, "select count(*) from raw_bench.orders where not _fivetran_deleted", count * 9 // 10)
    if history:
        expect(scratch, "select count(*) from raw_bench.orders__history where _fivetran_active", count * 9 // 10)
        expect(scratch, "select count(*) from raw_bench.orders__history where not _fivetran_active", half)
    return timing
