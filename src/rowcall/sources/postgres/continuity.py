"""Whether the server is the database that was synced, and whether its log goes on from the ledger's position."""

import psycopg

from rowcall.config.postgres import PostgresSource
from rowcall.ledger.postgres import Origin, SyncState
from rowcall.sources.postgres.catalog import describe
from rowcall.sources.postgres.connection import Connection, connect, is_disconnection, one_row
from rowcall.sources.postgres.publication import has_publication
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.snapshot import RestartSync

OTHER_LOG = "the server's history was not the one that was synced, as after a restore"
_ORIGIN = """
select (select system_identifier from pg_control_system()), oid::int8, datname
from pg_database where datname = current_database()
"""
_TIMELINE = "select ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8"


class Gap(RestartSync):
    """The log cannot bring the raw tables up to date, so every table must be read on a new slot."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The sync had to start over again and again, because {reason}.")
        self.reason = reason


def read_origin(connection: Connection, source: PostgresSource) -> Origin:
    system_identifier, oid, name = one_row(connection, _ORIGIN)
    return Origin(system_identifier, oid, name, _read_timeline(connection, source))


def _read_timeline(connection: Connection, source: PostgresSource) -> int:
    """Aurora refuses the function. A replication connection tells it too, but takes one of the server's few senders."""
    try:
        return int(one_row(connection, _TIMELINE)[0])
    except psycopg.DatabaseError as error:
        if is_disconnection(error):
            raise
    with connect(source, replication=True) as replication:
        return int(one_row(replication, "IDENTIFY_SYSTEM")[1])


def moved_problem(name: str, source: PostgresSource, slot: Slot, state: SyncState) -> str | None:
    """Why the url seems to name another database than the one that was synced."""
    now, known = read_origin(slot.connection, source), state.origin
    if known is None:
        if not state.tables or _has_traces(name, source, slot, state):
            return None
        found = f"the database {now.database}, which is not the one that was synced"
    elif known.system_identifier != now.system_identifier:
        found = "another server than the one that was synced, or one that was upgraded or restored from a dump"
    elif known.database_oid == now.database_oid:
        return None
    elif known.database == now.database:
        found = f"a database {now.database} that was recreated since the last sync"
    else:
        found = f"the database {now.database}, but {known.database} was synced"
    return (
        f"The url of {name} names {found}. Correct the url; or, to make the raw tables follow this database and "
        f"mark the rows that it lacks as deleted, run `rowcall resync {name} --moved`."
    )


def _has_traces(name: str, source: PostgresSource, slot: Slot, state: SyncState) -> bool:
    """A ledger of format 1 names no database. The slot tells, or else the OIDs of the tables."""
    if found := slot.state():
        return found.is_in_this_database
    tables = describe(slot.connection, name, source)
    return any(table.parts.keys() & known.parts for table in tables if (known := state.tables.get(table.relation)))


def find_gap(slot: Slot, state: SyncState, origin: Origin) -> str | None:
    """Why the slot cannot give every change since the ledger's position. Reading the log then proves that it can."""
    if state.position is None:
        return None
    if state.origin and state.origin.timeline != origin.timeline:
        return "the server was on another timeline, as after a failover or a restore"
    found = slot.state()
    if found is None:
        return "the replication slot was gone"
    if not found.is_usable:
        return "the server had given up the log that the replication slot needed"
    if found.position > state.position.lsn:
        return "the replication slot had been recreated, or advanced by somebody else"
    if found.end_of_log < state.position.lsn:
        return OTHER_LOG
    if found.position < state.position.lsn and not state.position.marker:
        return "the replication slot had gone back, and nothing showed that a crash alone was the cause"
    if not has_publication(slot.connection, slot.name):
        return "the publication was gone"
    return None
