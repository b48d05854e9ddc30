"""What a server must allow. Each problem comes with the SQL, or the RDS setting, that fixes it."""

from rowcall.config.postgres import PostgresSource
from rowcall.core.errors import Message, RowcallError
from rowcall.ledger.postgres import SyncState
from rowcall.sources.postgres.catalog import describe, missing_tables
from rowcall.sources.postgres.connection import Connection, connect, one_row
from rowcall.sources.postgres.continuity import moved_problem, read_origin
from rowcall.sources.postgres.publication import ownership_problem
from rowcall.sources.postgres.slot import Slot

_OLDEST_VERSION = 13
_SERVER = """
select current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user),
    rolsuper or rolreplication
        or exists (select from pg_roles r where r.rolname = 'rds_replication' and pg_has_role(r.oid, 'member')),
    array(
        select oid::regprocedure::text from pg_proc
        where proname in ('pg_logical_emit_message', 'pg_control_system') and not has_function_privilege(oid, 'execute')
    )
from pg_roles where rolname = current_user
"""
_SUPERUSER_ROLES = """
select m.roleid::regrole::text, quote_ident(me.rolname)
from pg_roles me join pg_auth_members m on m.member = me.oid
where me.rolname = current_user and not me.rolsuper
    and exists (select from pg_roles s where s.rolsuper and pg_has_role(m.roleid, s.oid, 'member'))
"""
_ROOM = """
select current_setting('max_slot_wal_keep_size'), current_setting('max_replication_slots')::int,
    (select count(*) from pg_replication_slots where slot_name <> %s),
    exists (select from pg_roles where rolname = 'azure_pg_admin')
"""
_UNBOUNDED = "The server's max_slot_wal_keep_size is unlimited, so a slot that nobody reads would fill its disk."
_SET_LIMIT = (
    "Choose a size that the disk can spare, and run: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; "
    "SELECT pg_reload_conf(); On RDS, set it in the parameter group, in MB. To take the risk instead, give "
    "the source `allow_unbounded_wal: true`."
)
_WITHOUT_LIMIT = (
    "Azure does not let you change that. Give the source `allow_unbounded_wal: true` and a `max_retained_wal` that "
    "the disk can spare, and have somebody receive the alert rowcall.alert.wal-retained."
)


def check_source(
    source: PostgresSource, slot: str | None = None, name: str = "source", synced: SyncState | None = None
) -> list[str]:
    """All that would stop a sync, or one of its tables. It changes nothing on the server.

    With the name of the source's slot, what has been set up already is not asked for again.
    """
    try:
        with connect(source) as connection:
            problems = server_problems(connection)
            if connection.info.server_version < _OLDEST_VERSION * 10_000:
                return problems
            if not problems:
                read_origin(connection, source)
            if (
                slot
                and synced
                and not problems
                and (moved := moved_problem(name, source, Slot(connection, slot), synced))
            ):
                return [moved]
            has_slot, has_publication = one_row(
                connection,
                "select exists (select from pg_replication_slots where slot_name = %s),"
                " exists (select from pg_publication where pubname = %s)",
                *(slot, slot),
            )
            problems += [] if has_slot else new_slot_problems(connection, source, slot or "")
            problems += [] if has_publication else new_publication_problems(connection)
            problems += [
                f"{me} can become a superuser, as a member of {role}. Run: REVOKE {role} FROM {me};"
                for role, me in connection.execute(_SUPERUSER_ROLES)
            ]
            tables = describe(connection, name, source, slot or "")
            for table in tables:
                if table.problem:
                    problems.append(table.problem)
                elif table.is_logged and not table.membership and not table.is_owned:
                    problems.append(ownership_problem(connection, slot if has_publication else None, table))
    except RowcallError as error:
        return [Message.of(error)]
    return list(dict.fromkeys([*problems, *missing_tables(source, tables)]))


def server_problems(connection: Connection) -> list[str]:
    if connection.info.server_version < _OLDEST_VERSION * 10_000:
        return [f"Rowcall needs Postgres {_OLDEST_VERSION} or later. Upgrade the server."]
    wal_level, is_standby, user, may_replicate, forbidden = one_row(connection, _SERVER)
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
    if forbidden:
        functions = ", ".join(forbidden)
        problems.append(f"{user} may not call what a sync needs. Run: GRANT EXECUTE ON FUNCTION {functions} TO {user};")
    return problems


def new_slot_problems(connection: Connection, source: PostgresSource, slot: str) -> list[str]:
    limit, slots, taken, is_azure = one_row(connection, _ROOM, slot)
    problems = []
    if limit == "-1" and not source.allow_unbounded_wal:
        problems.append(f"{_UNBOUNDED} {_WITHOUT_LIMIT if is_azure else _SET_LIMIT}")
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
