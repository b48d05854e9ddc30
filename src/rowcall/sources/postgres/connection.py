"""Connections on which every server prints values alike, and errors that hold no secret and no row value."""

import re
import selectors
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import psycopg
from psycopg import pq, sql
from psycopg.conninfo import conninfo_to_dict

from rowcall.config.postgres import PostgresSource
from rowcall.core.errors import RowcallError, SettingsError, TransientError

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

_BLOCK_BYTES = 4 << 20
_DEFAULTS = {
    "application_name": "rowcall",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_SESSION = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "iso_8601",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "jit": "off",
    "row_security": "off",  # A policy that would hide rows is then an error.
    "default_transaction_isolation": "read committed",
    "default_transaction_read_only": "off",
    "synchronous_commit": "local",  # A marker is on disk when its commit returns, and waits for no standby.
    "lock_timeout": "3s",
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
}
# The SQLSTATEs whose messages name only objects and limits: connections, rights, resources, locks and shutdowns.
_SAFE_STATES = ("08", "25", "28", "3D", "3F", "40", "42501", "42704", "42P01", "53", "55", "57", "58")
_REFUSED = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba|permission denied|must be ")


@contextmanager
def connect(source: PostgresSource, *, replication: bool = False) -> Iterator[Connection]:
    """In autocommit. Postgres errors that leave the block become Rowcall's."""
    options = _DEFAULTS | _parse(source) | {"client_encoding": "UTF8"}
    if replication:
        options["replication"] = "database"
    try:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    except psycopg.Error as error:
        reason = str(error).splitlines()[0].removeprefix("connection failed: ")
        kind = RowcallError if _REFUSED.search(reason) else TransientError
        raise kind(
            f"Cannot connect to Postgres: {reason}. Check the source's url, and that the server is up."
        ) from None
    try:
        # Making a slot waits for open transactions as for locks, which holds up nobody.
        settings = _SESSION | ({"lock_timeout": "0"} if replication else {})
        for_this_version = sql.SQL(
            "select set_config(name, value, false) from unnest({}::text[], {}::text[]) as wanted (name, value)"
            " where current_setting(name, true) is not null"
        )
        connection.execute(for_this_version.format(list(settings), list(settings.values())))
        yield connection
    except psycopg.Error as error:
        raise translated(error) from None
    finally:
        connection.close()


def _parse(source: PostgresSource) -> dict[str, Any]:
    """libpq's own complaints quote the url, and a stray `@` or `/` puts part of the password in the host's place."""
    if source.url is None:
        raise SettingsError("The source is switched off: its url is empty.")
    try:
        options: dict[str, Any] = conninfo_to_dict(source.url.get_secret_value())
    except psycopg.Error:
        options = {"host": "@"}
    if "@" in options.get("host", "") + options.get("dbname", "") or re.search(r"[^\d,]", options.get("port", "")):
        raise SettingsError(
            "The source's url is not of the form postgresql://user:password@host:port/database. "
            "In a password, write @ as %40, / as %2F and % as %25."
        )
    return options


def translated(error: psycopg.Error) -> RowcallError:
    """Postgres's own words are kept in the message only where they are known to quote no row."""
    diag = error.diag
    first_line = diag.message_primary or str(error).partition("\n")[0]
    text = f"Postgres: {first_line}. {diag.message_hint or ''}".strip()
    detail = " ".join(filter(None, (text, diag.message_detail)))
    if isinstance(error, psycopg.errors.CharacterNotInRepertoire | psycopg.errors.UntranslatableCharacter):
        invalid = "Postgres holds text that is not valid in the database's encoding. Fix it there."
        return RowcallError(invalid, f"{invalid} {detail}")
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return TransientError("Another session keeps it locked. The next sync tries again.")
    is_transient = isinstance(error, psycopg.OperationalError)
    # A function in the database can raise any state, with any words.
    is_safe = error.sqlstate.startswith(_SAFE_STATES) if error.sqlstate else is_transient
    if not is_safe or diag.source_function == "exec_stmt_raise":
        text = f"Postgres: {type(error).__name__}. `rowcall load` shows the whole error, which can quote a row."
    return (TransientError if is_transient else RowcallError)(text, detail)


def is_disconnection(error: psycopg.Error) -> bool:
    """Any other error leaves the session usable for the next table."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "57P").startswith("57P")


def one_row(connection: Connection, query: str | sql.Composed, *parameters: object) -> tuple[Any, ...]:
    (row,) = connection.execute(query, parameters or None).fetchall()
    return row


def copy_out(
    connection: Connection, statement: sql.Composed, row_sizes: list[int] | None = None
) -> Generator[bytearray, None, None]:
    """What a COPY TO STDOUT sends, in blocks of whole rows. The size of each row is added to `row_sizes`.

    It calls libpq itself, since psycopg's own iterator costs several times as much for each row.
    """
    libpq = connection.pgconn
    next_row = libpq.get_copy_data
    with connection.cursor().copy(statement), selectors.DefaultSelector() as socket:
        socket.register(libpq.socket, selectors.EVENT_READ)
        block = bytearray()
        while True:
            size, row = next_row(1)
            while size > 0:
                block += row
                if row_sizes is not None:
                    row_sizes.append(size)
                size, row = next_row(1)
            if size < 0:
                break
            if len(block) >= _BLOCK_BYTES:
                yield block
                block = bytearray()
            socket.select()
            libpq.consume_input()
        for result in list(iter(libpq.get_result, None)):
            if result.status != pq.ExecStatus.COMMAND_OK:
                if libpq.status != pq.ConnStatus.OK:
                    raise psycopg.OperationalError("the connection was lost")
                raise psycopg.errors.error_from_result(result)
    if block:
        yield block
