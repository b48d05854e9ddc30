"""A connection to a SQL warehouse. It is opened by the first statement, so work on the ledger alone wakes nothing."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, BinaryIO

import pyarrow as pa

from rowcall.core.errors import RowcallError, StopsTheRun, TransientError
from rowcall.core.redact import without_values
from rowcall.dbt_project.databricks_adapter import connection_arguments
from rowcall.warehouse.interface import Parameters, WarehouseError

_ROWS_AT_ONCE = 100_000
_MAY_PASS = re.compile(r"\[DELTA_CONCURRENT_|Invalid (Session|Operation)Handle")
_REFUSALS = {
    401: "Databricks does not accept the credentials. Check `token`, or `client_id` and `client_secret`.",
    403: "Databricks does not accept the credentials, or they may not use that warehouse. Give them CAN USE on it.",
    404: "Databricks has no such warehouse. Check `host` and `http_path`.",
}

logging.getLogger("databricks.sql").setLevel(logging.CRITICAL)  # It would log each error whole, with its values.


class Connection:
    def __init__(self, output: Mapping[str, Any]) -> None:
        """`output` is the dbt profile's, so that a statement means what it means for dbt."""
        self._output = output

    def run(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        with self._cursor() as cursor:
            try:
                return cursor.execute(sql, list(parameters) or None).fetchall_arrow()
            except pa.ArrowInvalid:  # The connector cannot fetch two columns of one name.
                names = [name for name, *_ in cursor.description]
                if len(set(names)) == len(names):
                    raise
        renamed = f"select * from (\n{sql}\n) as result ({', '.join(f'c{place}' for place in range(len(names)))})"
        return self.run(renamed, parameters).rename_columns(names)

    def stream(self, sql: str) -> Iterator[pa.Table]:
        with self._cursor() as cursor:
            cursor.execute(sql)
            while (rows := cursor.fetchmany_arrow(_ROWS_AT_ONCE)).num_rows:
                yield rows

    def put(self, file: BinaryIO, path: str) -> None:
        """`path` is SQL for a place in a volume."""
        with self._cursor() as cursor:
            cursor.execute(f"put '__input_stream__' into {path} overwrite", input_stream=file)

    def remove(self, path: str) -> None:
        with self._cursor() as cursor:
            cursor.execute(f"remove {path}")

    def close(self) -> None:
        if opened := vars(self).pop("_opened", None):
            with suppress(Exception):  # Databricks ends a session that it does not hear from.
                opened.close()

    @cached_property
    def _opened(self) -> Any:
        """The connector tries for a quarter of an hour, as a warehouse may be starting. A wrong host fails sooner."""
        import httpx
        from databricks import sql

        host = self._output["host"]
        try:  # It sends no credentials, and the connector checks the certificate.
            httpx.head(host if "://" in host else f"https://{host}", timeout=30, verify=False)
        except (httpx.HTTPError, httpx.InvalidURL):
            raise self._unreachable() from None
        return sql.connect(**connection_arguments(self._output) | {"use_inline_params": False})

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        from databricks.sql import exc

        try:
            with self._opened.cursor() as cursor:
                yield cursor
        except exc.Error as error:
            said = str(error.message or "")
            if isinstance(error, exc.DatabaseError) and not isinstance(error, exc.OperationalError):
                kind: type[RowcallError] = TransientError if _MAY_PASS.match(said) else WarehouseError
                raise kind(f"Databricks: {without_values(said)}", said) from None
            vars(self).pop("_opened", None)  # Closing it would wait for the network again.
            if refusal := _REFUSALS.get(error.context.get("http-code")):
                raise StopsTheRun(refusal) from None
            raise self._unreachable() from None

    def _unreachable(self) -> TransientError:
        return TransientError(f"{self._output['host']} cannot be reached. Check `host` and the network.")
