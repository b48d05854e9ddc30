"""Random transactions, DDL, crashes, restores and failovers, with syncs between. Postgres says what is right."""

import os
import random
from itertools import count

import psycopg
import pytest

from tests.support.postgres import Backup, stopped
from tests.support.project import seeds

pytestmark = pytest.mark.extended
SEEDS = seeds(int(os.environ.get("ROWCALL_ORACLE_SEEDS", "3")))
TABLES = {
    "plain": "(id int primary key, a text, n int)",
    "pair": "(id int, n int, a text, primary key (n, id)); alter table pair replica identity full",
    "keyless": "(id int, a text, n int)",
    "derived": "(id int primary key, a text, n int, g int generated always as (n + 1) stored)",
    "parts": "(id int primary key, a text, n int) partition by range (id);"
    " create table low partition of parts for values from (0) to (5); create table rest partition of parts default",
}


class Application:
    def __init__(self, database, rng):
        self.database, self.rng, self.names = database, rng, count()
        for name, definition in TABLES.items():
            database.run(f"create table {name} {definition}")
        self.backups = []
        self.connect()

    def connect(self):
        self.slow = self.database.connect()
        self.slow.execute("set lock_timeout = '20ms'")
        self.slow.commit()
        self.database.run("set lock_timeout = '20ms'")

    def mishap(self, kind):
        self.slow.close()
        if kind == "crash":
            with stopped(self.database):
                pass
        elif kind == "backup":
            self.backups.append(Backup(self.database))
        else:
            end = self.database.value("select pg_current_wal_lsn()::text")
            getattr(self.rng.choice(self.backups), kind)()
            outgrows = self.rng.random() < 0.8  # The log's length alone then tells nothing.
            while outgrows and self.database.value(f"select pg_current_wal_lsn() <= '{end}'"):
                self.database.run("select pg_logical_emit_message(true, 'filler', repeat('x', 100000))")
        self.connect()

    def tables(self):
        query = "select relname from pg_class where relnamespace = 'public'::regnamespace and relkind in ('r', 'p')"
        return [row[0] for row in self.database.rows(f"{query} and not relispartition order by 1")]

    def columns(self, table):
        query = "select column_name from information_schema.columns where table_name = %s order by ordinal_position"
        return [row[0] for row in self.database.rows(query, [table])]

    def write(self):
        rng, table = self.rng, self.rng.choice(self.tables())
        id, other = rng.randrange(10), rng.randrange(10)
        text = rng.choice(["null", "''", f"'{other}'", f"'{rng.randbytes(3000).hex()}'"])
        column = rng.choice([name for name in self.columns(table) if name not in ("id", "a", "g")])
        return rng.choices(
            [
                f"insert into {table} (id, a, n) select i, {text}, {other % 3} from generate_series({id}, {id + 2}) i"
                " on conflict do nothing",
                f"update {table} set a = {text} where id = {id}",
                f"update {table} set {column} = {other} where id % 3 = {id % 3}",
                f"update {table} set id = {other} where id = {id}",
                f"delete from {table} where id = {id}",
                f"savepoint s; delete from {table}; rollback to s",
                f"truncate {table}",
            ],
            [30, 15, 20, 15, 15, 3, 2],
        )[0]

    def ddl(self):
        rng, table, name = self.rng, self.rng.choice(self.tables()), f"x{next(self.names)}"
        extra = rng.choice([column for column in self.columns(table) if column.startswith("x")] or [name])
        return rng.choice(
            [
                f"alter table {table} add {name} int default {rng.choice(['null', 7])}",
                f"alter table {table} add {name} int default 1",
                f"alter table {table} drop {extra}",
                f"alter table {table} rename {extra} to {name}",
                f"alter table {table} alter {extra} type {rng.choice(['text', 'numeric(9,2)'])}",
                f"alter table {table} alter n type bigint using n + 1",
                f"alter table {table} replica identity {rng.choice(['full', 'default'])}",
                f"alter table {table} drop constraint if exists {table}_pkey, add primary key (id)",
                f"alter table {table} drop constraint {table}_pkey",
                f"create table {name} {TABLES['plain']}",
                f"alter table {table} alter n set default {rng.randrange(3)}",
                f"alter table {table} add {name} int",
                "truncate low",
            ]
        )

    def step(self):
        """One transaction, on one of two connections. The slow one's stay open across syncs."""
        statements = [self.ddl() if self.rng.random() < 0.03 else self.write() for _ in range(self.rng.randint(1, 4))]
        is_slow = self.rng.random() < 0.2
        try:
            if not is_slow:
                self.database.run("; ".join(["begin", *statements, "commit"]))
            elif self.rng.random() < 0.4:
                self.slow.commit()
            else:
                self.slow.execute("; ".join(s for s in statements if s.startswith(("insert", "update", "delete"))))
        except psycopg.DatabaseError:  # A clash of keys or locks, or DDL that does not apply.
            self.slow.rollback() if is_slow else self.database.run("rollback")


@pytest.mark.parametrize("seed", SEEDS)
def test_live_raw_rows_always_equal_the_source(own_postgres, new_app, seed, monkeypatch):
    rng, app = random.Random(seed), new_app(own_postgres)
    application = Application(app.database, rng)
    app.configure(history=bool(seed))
    # A new slot has to wait for the slow transaction, and ends it.
    monkeypatch.setattr(
        "rowcall.core.progress.say", lambda what: "open transactions" in what and application.slow.commit()
    )
    later = ["backup", "restore", "fail_over", "crash", *[None] * 5]
    for mishap in [None, "backup", None, *rng.sample(later, len(later))]:
        for steps in range(rng.randint(1, 25)):
            application.step()
            if mishap and not steps:
                application.mishap(mishap)
        if rng.random() < 0.08 and app.database.slots():
            app.run("select pg_drop_replication_slot(%s)", app.database.slots())
        app.sync()
        with app.project.warehouse.read() as db:
            for table in application.tables():
                columns = ", ".join(application.columns(table))
                raw = db.rows(f"select {columns} from raw_app.{table} where not _fivetran_deleted")
                source = app.database.rows(f"select {columns} from {table}")
                assert sorted(raw, key=repr) == sorted(source, key=repr), table
                if seed:
                    active = db.rows(f"select {columns} from raw_app.{table}__history where _fivetran_active")
                    assert sorted(active, key=repr) == sorted(source, key=repr), table
    application.slow.close()
