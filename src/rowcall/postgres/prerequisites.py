"""What a server must allow. Each problem comes with the SQL, or the RDS setting, that mends it."""

from rowcall.config.postgres import PostgresSource
from rowcall.errors import RowcallError
from rowcall.postgres.catalog import describe, missing_tables
from rowcall.postgres.connection import Connection, connect, one_row

_OLDEST_VERSION = 13
_SERVER = """
select current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user),
    rolsuper or rolreplication
        or exists (select from pg_roles r where r.rolname = 'rds_replication' and pg_has_role(r.oid, 'member'))
from pg_roles where rolname = current_user
"""
_ROOM = """
select current_setting('max_slot_wal_keep_size'), current_setting('max_replication_slots')::int,
    (select count(*) from pg_replication_slots where slot_name <> %s)
"""


def check_source(source: PostgresSource, slot: str | None = None) -> list[str]:
    """All that would stop a sync, or one of its tables. It changes nothing on the server.

    With the name of the source's slot, what has been set up already is not asked for again.
    """
    try:
        with connect(source) as connection:
            problems = server_problems(connection)
            if connection.info.server_version < _OLDEST_VERSION * 10_000:
                return problems
            has_slot, has_publication = one_row(
                connection,
                "select exists (select from pg_replication_slots where slot_name = %s),"
                " exists (select from pg_publication where pubname = %s)",
                *(slot, slot),
            )
            problems += [] if has_slot else new_slot_problems(connection, source, slot or "")
            problems += [] if has_publication else new_publication_problems(connection)
            tables = describe(connection, "source", source, slot or "")
    except RowcallError as error:
        return [str(error)]
    for table in tables:
        if problem := table.problem or (table.is_logged and not table.membership and table.publish_problem):
            problems.append(problem)
    return list(dict.fromkeys([*problems, *missing_tables(source, tables)]))


def server_problems(connection: Connection) -> list[str]:
    if connection.info.server_version < _OLDEST_VERSION * 10_000:
        return [f"Rowcall needs Postgres {_OLDEST_VERSION} or later. Upgrade the server."]
    wal_level, is_standby, user, may_replicate = one_row(connection, _SERVER)
    problems = []
    if is_standby:
        problems.append("The server is a standby. Point the source's url at the primary.")
    if wal_level != "logical":
        problems.append(
            f"The server's wal_level is {wal_level}, not logical. Run: ALTER SYSTEM SET wal_level = logical; and "
            "restart it. On RDS, set rds.logical_replication to 1 in the parameter group, and reboot."
        )
    if not may_replicate:
        problems.append(
            f"{user} may not read the log. Run: ALTER ROLE {user} REPLICATION; or on RDS: "
            f"GRANT rds_replication TO {user};"
        )
    return problems


def new_slot_problems(connection: Connection, source: PostgresSource, slot: str) -> list[str]:
    limit, slots, taken = one_row(connection, _ROOM, slot)
    problems = []
    if limit == "-1" and not source.allow_unbounded_wal:
        problems.append(
            "The server's max_slot_wal_keep_size is unlimited, so a slot that nobody reads would fill its disk. "
            "Choose a size that the disk can spare, and run: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; "
            "SELECT pg_reload_conf(); On RDS, set it in the parameter group, in MB. To take the risk instead, give "
            "the source `allow_unbounded_wal: true`."
        )
    if taken >= slots:
        problems.append(
            f"All {slots} of the server's replication slots are taken. Drop one that is abandoned, or run: "
            f"ALTER SYSTEM SET max_replication_slots = {slots + 4}; and restart it. On RDS, use the parameter group."
        )
    return problems


def new_publication_problems(connection: Connection) -> list[str]:
    may_create, database, user = one_row(
        connection,
        "select has_database_privilege(current_database(), 'create'), quote_ident(current_database()),"
        " quote_ident(current_user)",
    )
    problem = f"{user} may not create a publication. Run: GRANT CREATE ON DATABASE {database} TO {user};"
    return [] if may_create else [problem]


def require(problems: list[str]) -> None:
    if problems:
        raise RowcallError("\n".join(problems))
