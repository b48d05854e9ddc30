"""Keeps in the publication exactly the tables that it cannot harm.

Postgres refuses the application's updates and deletes on a published table that has no replica identity.
Partitions publish under their own names, since the other way hides the truncation of one of them.
"""

import time
from collections.abc import Collection

import psycopg
from psycopg import sql

from rowcall import progress
from rowcall.postgres.catalog import SourceTable
from rowcall.postgres.connection import Connection, one_row

_MEMBERS = """
select c.oid, n.nspname, c.relname
from pg_publication p
join pg_publication_rel r on r.prpubid = p.oid
join pg_class c on c.oid = r.prrelid
join pg_namespace n on n.oid = c.relnamespace
where p.pubname = %s
"""
_WRITERS = """
select distinct virtualtransaction from pg_locks
where relation = any(%s::oid[]) and mode = 'RowExclusiveLock' and granted
    and database = (select oid from pg_database where datname = current_database())
"""


def has_publication(connection: Connection, name: str) -> bool:
    return bool(one_row(connection, "select count(*) from pg_publication where pubname = %s", name)[0])


def create_publication(connection: Connection, name: str) -> None:
    connection.execute(sql.SQL("create publication {}").format(sql.Identifier(name)))


def drop_publication(connection: Connection, name: str) -> None:
    connection.execute(sql.SQL("drop publication if exists {}").format(sql.Identifier(name)))


def withdraw(connection: Connection, name: str, tables: Collection[SourceTable]) -> list[str]:
    """Takes out what has lost its identity or is no longer synced. Returns the problems."""
    wanted = {table.oid for table in tables if table.is_logged and not table.problem}
    problems = []
    for oid, schema, table in connection.execute(_MEMBERS, [name]).fetchall():
        if oid not in wanted:
            statement = _alter(name, "DROP", schema, table)
            try:
                connection.execute(statement)
            except psycopg.errors.InsufficientPrivilege:
                problems.append(f"{schema}.{table} must leave the publication. As its owner: {statement.as_string()};")
    return problems


def publish(connection: Connection, name: str, tables: Collection[SourceTable]) -> dict[int, str]:
    """Returns the problem of each table that could not be added, by its OID."""
    problems = {}
    for table in tables:
        if table.is_logged and not table.problem and not table.membership:
            statement = _alter(name, "ADD", table.schema, table.name)
            try:
                connection.execute(statement)
            except psycopg.errors.InsufficientPrivilege:
                reason = table.publish_problem or f"Only the publication's owner can add {table} to it."
                problems[table.oid] = f"{reason} Or have an administrator run: {statement.as_string()};"
    return problems


def wait_for_writers(connection: Connection, tables: Collection[SourceTable]) -> None:
    """What an open transaction wrote before its table was published never reaches the log's reader.

    So a snapshot of the table must wait until it can see those rows. This takes no lock.
    """
    oids = [oid for table in tables for oid in table.parts]
    writers = set(connection.execute(_WRITERS, [oids])) if oids else set()
    while writers:
        progress.say("Waiting for open transactions on newly published tables to end")
        time.sleep(0.1)
        writers &= set(connection.execute(_WRITERS, [oids]))


def _alter(name: str, verb: str, schema: str, table: str) -> sql.Composed:
    statement = sql.SQL("ALTER PUBLICATION {} {} TABLE ONLY {}")
    return statement.format(sql.Identifier(name), sql.SQL(verb), sql.Identifier(schema, table))
