"""Keeps in the publication exactly the tables that it cannot harm, with every row and every kind of change.

Postgres refuses the application's updates and deletes on a published table that has no replica identity.
Partitions publish under their own names, since the other way hides the truncation of one of them.
"""

from collections import defaultdict
from collections.abc import Collection

import psycopg
from psycopg import errors, sql

from rowcall.core.errors import Message, RowcallError
from rowcall.sources.postgres.catalog import SourceTable
from rowcall.sources.postgres.catalog_queries import SENDS_EVERYTHING
from rowcall.sources.postgres.connection import Connection, is_disconnection, one_row, translated

_MEMBERS = """
select c.oid, n.nspname, c.relname
from pg_publication p
join pg_publication_rel r on r.prpubid = p.oid
join pg_class c on c.oid = r.prrelid
join pg_namespace n on n.oid = c.relnamespace
where p.pubname = %s
"""
# A transaction's oldest id is its own; any others are those of its savepoints.
_WRITERS = """
with locks as materialized (select * from pg_locks where granted)
select distinct on (w.relation, w.virtualtransaction) w.relation, own.transactionid::text
from locks w join locks own on own.virtualtransaction = w.virtualtransaction and own.locktype = 'transactionid'
where w.relation = any(%s::oid[]) and w.mode = 'RowExclusiveLock'
    and w.database = (select oid from pg_database where datname = current_database())
order by w.relation, w.virtualtransaction, age(own.transactionid) desc
"""
_TABLES_AT_ONCE = 50
_FEW_TABLES = 10
_OPTIONS = "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"


def has_publication(connection: Connection, name: str) -> bool:
    return bool(one_row(connection, "select count(*) from pg_publication where pubname = %s", name)[0])


def create_publication(connection: Connection, name: str) -> None:
    """With its generated columns published, a table that is given FULL identity between syncs can still be updated."""
    options = " with (publish_generated_columns = stored)" if connection.info.server_version >= 180_000 else ""
    connection.execute(sql.SQL("create publication {}{}").format(sql.Identifier(name), sql.SQL(options)))


def drop_publication(connection: Connection, name: str) -> None:
    connection.execute(sql.SQL("drop publication if exists {}").format(sql.Identifier(name)))


def reset_options(connection: Connection, name: str) -> None:
    """Undoes options that hide changes. That gives each table a new membership, and so has it read again."""
    if connection.execute(
        f"select from pg_publication where pubname = %s and not ({SENDS_EVERYTHING})", [name]
    ).rowcount:
        statement = sql.SQL("ALTER PUBLICATION {} SET ({})").format(sql.Identifier(name), sql.SQL(_OPTIONS))
        try:
            connection.execute(statement)
        except errors.InsufficientPrivilege:
            raise RowcallError(
                f"The publication was altered, and hides changes. As its owner, run: {statement.as_string()};"
            ) from None


def withdraw(connection: Connection, name: str, tables: Collection[SourceTable]) -> list[str]:
    """Takes out what has lost its identity, is no longer synced or was given a filter. Returns the problems."""
    wanted = {table.oid for table in tables if table.is_logged and table.membership and not table.problem}
    problems: list[str] = []
    for oid, schema, table in connection.execute(_MEMBERS, [name]).fetchall():
        statement = _alter(name, "DROP", schema, table)
        error = None if oid in wanted else _attempt(connection, statement)
        if isinstance(error, errors.InsufficientPrivilege):
            problems.append(f"{schema}.{table} must leave the publication. As its owner: {statement.as_string()};")
        elif error and not isinstance(error, errors.UndefinedTable):
            problems.append(Message.of(translated(error), f"{schema}.{table} could not leave the publication. "))
    return problems


def publish(connection: Connection, name: str, tables: Collection[SourceTable]) -> dict[int, str]:
    """Returns the problem of each table that could not be added, by its OID."""
    problems: dict[int, str] = {}
    wanted = [table for table in tables if table.is_logged and not table.problem and not table.membership]
    for start in range(0, len(wanted), _TABLES_AT_ONCE):
        some = wanted[start : start + _TABLES_AT_ONCE]
        if len(some) > _FEW_TABLES and not _attempt(connection, _add_all(name, some)):
            continue
        for table in some:
            error = _attempt(connection, _alter(name, "ADD", table.schema, table.name))
            if isinstance(error, errors.InsufficientPrivilege):
                problems[table.oid] = ownership_problem(connection, name, table)
            elif error:
                problems[table.oid] = Message.of(translated(error), f"{table} could not be published. ")
    return problems


def ownership_problem(connection: Connection, name: str | None, table: SourceTable) -> str:
    """An administrator who is no superuser may alter the publication only as a member of the role that owns it."""
    if name:
        (me,) = one_row(connection, "select quote_ident(current_user)")
        statement = _alter(name, "ADD", table.schema, table.name).as_string()
        by_hand = f"have an administrator who owns it run: GRANT {me} TO CURRENT_USER; {statement};"
    else:
        by_hand = "let the first sync print the statement that an administrator can run."
    if table.is_owned:
        return f"Only the publication's owner can add {table} to it. So {by_hand}"
    if table.owner_grant:
        return f"Only its owner can publish {table}. Run: {table.owner_grant} Or {by_hand}"
    return f"Only its owner, a superuser, can publish {table}. So {by_hand}"


def open_writers(connection: Connection, tables: Collection[SourceTable]) -> dict[int, set[int]]:
    """The ids of the open transactions that have written to each table, by its OID.

    What they wrote before the table was published never reaches the log's reader. This takes no lock.
    """
    owners = {part: table.oid for table in tables for part in table.parts}
    writers = defaultdict(set)
    for part, xid in connection.execute(_WRITERS, [list(owners)]) if owners else ():
        writers[owners[part]].add(int(xid))
    return writers


def _attempt(connection: Connection, statement: sql.Composed) -> psycopg.Error | None:
    try:
        connection.execute(statement)
    except psycopg.Error as error:
        if is_disconnection(error):
            raise
        return error
    return None


def _add_all(name: str, tables: Collection[SourceTable]) -> sql.Composed:
    names = sql.SQL(", ").join(sql.SQL("ONLY {}").format(sql.Identifier(t.schema, t.name)) for t in tables)
    return sql.SQL("ALTER PUBLICATION {} ADD TABLE {}").format(sql.Identifier(name), names)


def _alter(name: str, verb: str, schema: str, table: str) -> sql.Composed:
    statement = sql.SQL("ALTER PUBLICATION {} {} TABLE ONLY {}")
    return statement.format(sql.Identifier(name), sql.SQL(verb), sql.Identifier(schema, table))
