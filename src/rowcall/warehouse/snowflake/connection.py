"""One session with Snowflake, whose errors say what to do next and whether a retry can help."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import IO, Any, Self

import pyarrow as pa
from snowflake.connector import SnowflakeConnection, errors
from snowflake.connector.cursor import SnowflakeCursor
from snowflake.connector.result_batch import ResultBatch
from snowflake.connector.vendored.requests.exceptions import RequestException

from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.redact import without_values
from rowcall.warehouse.interface import Parameters, WarehouseError
from rowcall.warehouse.snowflake.sign_in import SignIn

# All else is as the account has it, so that a model's SQL gives here what it gives in dbt's session.
_SESSION = {"QUOTED_IDENTIFIERS_IGNORE_CASE": False, "ABORT_DETACHED_QUERY": True}
_CHANGES_THE_SCHEMA = re.compile(
    r"\s*(use\s+(?!(warehouse|role|secondary)\b)|create\s+(or\s+replace\s+)?(transient\s+)?(schema|database)\b)",
    re.IGNORECASE,
)
_SESSION_ENDED = {390111, 390112, 390114}
_NO_WAREHOUSE, _NOT_FOUND, _NO_PRIVILEGE, _NO_DATABASE = 606, 2003, 3001, 90105
_UPLOAD_FAILED = {253003, 253009}
_FAILURES = (errors.Error, RequestException, ConnectionError, TimeoutError)

# It logs a traceback for each failure that it then raises, and that is reported here.
logging.getLogger("snowflake.connector").propagate = False
# This one's can hold a signed address, and dbt sends the connector's errors to its own log. A filter, since
# Prefect enables every logger again when it sets its own up.
logging.getLogger("snowflake.connector.file_transfer_agent").addFilter(lambda _: False)


class _Connection(SnowflakeConnection):
    """The connector's `network_timeout` also cancels any query that runs that long. This limits only retries."""

    retry_seconds = 0

    def cmd_query(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        return super().cmd_query(*arguments, **options | {"timeout": self.retry_seconds})


@dataclass
class Connection:
    _connection: _Connection
    _names: dict[str, Any]
    """The account, the role and the like, for messages."""
    is_broken: bool = False
    _has_left_its_schema: bool = False

    @classmethod
    def open(cls, sign_in: SignIn, network_timeout: timedelta) -> Self:
        seconds = int(network_timeout.total_seconds())
        uses_metadata_service = "workload_identity_provider" in sign_in.plain | sign_in.profile
        try:
            connection = _Connection(
                **sign_in.arguments(),
                application="Rowcall",
                autocommit=True,
                paramstyle="qmark",
                arrow_number_to_decimal=True,
                login_timeout=seconds,
                platform_detection_timeout_seconds=None if uses_metadata_service else 0,
                session_parameters={**_SESSION, "QUERY_TAG": sign_in.query_tag},
            )
        except _FAILURES as error:
            raise _sign_in_error(error, sign_in.plain) from None
        connection.retry_seconds = seconds
        return cls(connection, sign_in.plain)

    @contextmanager
    def run(self, sql: str, parameters: Parameters = (), upload: IO[bytes] | None = None) -> Iterator[SnowflakeCursor]:
        """Fetch inside the block: a large result comes in further requests."""
        if self.is_broken:
            raise _dropped()
        self._has_left_its_schema |= bool(_CHANGES_THE_SCHEMA.match(sql))
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(sql, list(parameters) or None, file_stream=upload)
                yield cursor
        except _FAILURES as error:
            if getattr(error, "errno", None) in _UPLOAD_FAILED:
                raise _upload_failed(error) from None
            if _is_network(error):
                self.is_broken = True
                raise _dropped() from None
            assert isinstance(error, errors.Error)
            text = " ".join(str(error).split())
            advice = self._advice(error)
            raise WarehouseError(f"Snowflake: {without_values(text)}{advice}", f"Snowflake: {text}{advice}") from None

    def batches(self, sql: str, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        """Runs a query now. Its result is downloaded as it is asked for, for some hours and without the session."""
        with self.run(sql) as cursor:
            chunks = cursor.get_result_batches() or []
        return (batch for chunk in chunks if chunk.rowcount for batch in _download(chunk, schema).to_batches(size))

    def return_to_schema(self) -> None:
        """Goes back to the schema that it signed in to, as dbt does, if a statement has made another one current."""
        if not self._has_left_its_schema:
            return
        database = self._names["database"]
        try:
            with self.run(f"use schema {database}.{self._names['schema']}"):
                pass
        except WarehouseError:  # It does not exist yet. This leaves PUBLIC as the current schema, or none.
            with self.run(f"use database {database}"):
                pass
        self._has_left_its_schema = False

    def close(self) -> None:
        """Snowflake then rolls back what is open, and drops the session's temporary tables and stage."""
        with suppress(*_FAILURES):
            self._connection.close(retry=False)

    def _advice(self, error: errors.Error) -> str:
        role = f"the role {self._names['role']}" if "role" in self._names else "the user's role"
        grant = "infra/snowflake/setup.sql has the grants that Rowcall needs."
        if error.errno == _NO_WAREHOUSE:
            name = self._names.get("warehouse", "that is the user's default")
            return f" The warehouse {name} does not exist, or {role} may not use it. {grant}"
        if error.errno == _NO_DATABASE:
            return f" The database {self._names['database']} does not exist, or {role} may not use it. {grant}"
        if error.errno == _NO_PRIVILEGE:
            return f" A grant to {role} is missing. {grant}"
        return f" If it exists, a grant to {role} is missing." if error.errno == _NOT_FOUND else ""


def _download(chunk: ResultBatch, schema: pa.Schema) -> pa.Table:
    """A chunk has the narrowest types that hold its values. In nanoseconds, a time after 2262 would overflow."""
    try:
        rows = chunk.to_arrow(force_microsecond_precision=True)  # type: ignore[call-arg]
    except _FAILURES:  # Its text can hold a signed address.
        raise TransientError(
            "A query's rows could not be downloaded from Snowflake's storage. If that goes on, let this machine reach "
            "each host of the type STAGE in `select system$allowlist()`."
        ) from None
    return rows.rename_columns(schema.names).cast(schema)


def _sign_in_error(error: BaseException, names: dict[str, Any]) -> RowcallError:
    account = names["account"]
    if isinstance(error, errors.HttpError | errors.ForbiddenError):
        return RowcallError(
            f"Snowflake does not answer for the account {account}. Check `account`, which looks like "
            "myorg-myaccount, and the account's network policy."
        )
    if _is_network(error):
        return TransientError(f"Snowflake's account {account} cannot be reached. Check `account` and the network.")
    return RowcallError(
        f"Snowflake did not let {names.get('user', 'Rowcall')} sign in to {account}. Check `user` and "
        f"`role`, and that the user has the public half of this key. ({' '.join(str(error).split())})"
    )


def _is_network(error: BaseException) -> bool:
    """Snowflake's own verdicts are plain DatabaseErrors or ProgrammingErrors. All else is about transport."""
    if not isinstance(error, errors.DatabaseError) or isinstance(error, errors.OperationalError):
        return True
    return error.errno in _SESSION_ENDED or error.sqlstate == "08003"


def _upload_failed(error: BaseException) -> TransientError:
    """The connector's text can hold a signed address, which is a secret, so only its host is taken."""
    host = re.search(r"(?:host='|https?://)([\w.-]+)", str(error))
    return TransientError(
        f"Snowflake answers, but the rows could not be uploaded to its storage{f' at {host[1]}' if host else ''}, so "
        "none was loaded. Let this machine through the firewall or proxy to each host of the type STAGE in "
        "`select system$allowlist()`."
    )


def _dropped() -> TransientError:
    return TransientError(
        "The connection to Snowflake was lost. Nothing is half loaded: the next run goes on from the last commit."
    )
