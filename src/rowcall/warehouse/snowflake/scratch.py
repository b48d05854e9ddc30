"""The database of `rowcall check --trial`, which is named after the target's.

The ledger's schema has one name, so only another database keeps a trial away from the user's ledger.
"""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.errors import RowcallError
from rowcall.core.names import quoted
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.scratch import Scratch
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.sign_in import SignIn, read_sign_in

_MARKER = "TRIAL_IN_PROGRESS"
"""This schema is made first and dropped last. It shows that what a killed trial has left is a trial's."""
_OF_A_TRIAL = re.compile(r"(ROWCALL|TRIAL)(_\w+)?|RAW_TRIAL")
_CONTEXT = {
    "account locator": "current_account()",
    "account": "current_account_name()",
    "organization": "current_organization_name()",
    "user": "current_user()",
    "role": "current_role()",
    "warehouse": "current_warehouse()",
}


@contextmanager
def scratch_database(own: SnowflakeSettings, root: Path) -> Iterator[Scratch]:
    name = re.sub(r'"?\Z', lambda end: f"_TRIAL{end[0]}", own.database, count=1)
    settings = own.model_copy(update={"database": name, "schema_name": "trial", "folder": root / own.folder})
    sign_in = read_sign_in(settings, root)

    def connect() -> closing[Connection]:
        return closing(Connection.open(sign_in, settings.network_timeout))

    with connect() as connection:
        [(role, database)] = _rows(connection, "select current_role(), current_database()")
        if is_new := not database:
            _create(connection, name, role)
    try:
        with connect() as connection:
            [(release, *context)] = _rows(connection, f"select current_version(), {', '.join(_CONTEXT.values())}")
            _claim(connection, name)
        private = {text: f"<{kind}>" for kind, text in zip(_CONTEXT, context, strict=True) if text}
        private |= _private(sign_in, own)
        try:
            yield Scratch(settings, f"Snowflake {release}, connector {version('snowflake-connector-python')}", private)
        finally:
            with connect() as connection:
                _drop(connection, _schemas(connection))
    finally:
        if is_new:
            with connect() as connection:
                _rows(connection, f"drop database {name}")


def _private(sign_in: SignIn, own: SnowflakeSettings) -> dict[str, str]:
    given = sign_in.profile | sign_in.secrets | {"key": own.private_key_path} | sign_in.plain
    named = [*given.items(), ("database", own.database)]
    return {t.strip('"'): f"<{name}>" for name, t in named if isinstance(t, str) and name not in ("schema", "protocol")}


def _create(connection: Connection, name: str, role: str) -> None:
    try:
        _rows(connection, f"create database {name}")
    except WarehouseError:
        raise RowcallError(
            f"The trial needs an empty database {name}, which the role {role} can neither use nor create. Run as "
            f"SYSADMIN: create database if not exists {name}; grant usage, create schema on database {name} to role "
            f"{role};"
        ) from None


def _claim(connection: Connection, name: str) -> None:
    schemas = _schemas(connection)
    is_left_over = _MARKER in schemas and all(map(_OF_A_TRIAL.fullmatch, schemas))
    public = _rows(connection, "select table_name from information_schema.tables where table_schema = 'PUBLIC'")
    if public or (schemas and not is_left_over):
        raise RowcallError(f"The trial needs the database {name} for itself, and that is in use. Nothing was changed.")
    _drop(connection, schemas)
    _rows(connection, f"create schema {_MARKER}")


def _schemas(connection: Connection) -> set[str]:
    rows = _rows(connection, "select schema_name from information_schema.schemata")
    return {name for (name,) in rows} - {"PUBLIC", "INFORMATION_SCHEMA"}


def _drop(connection: Connection, schemas: set[str]) -> None:
    for schema in sorted(filter(_OF_A_TRIAL.fullmatch, schemas), key=lambda schema: (schema == _MARKER, schema)):
        _rows(connection, f"drop schema if exists {quoted(schema)} cascade")


def _rows(connection: Connection, sql: str) -> list[tuple[Any, ...]]:
    with connection.run(sql) as cursor:
        return list(cursor.fetchall())
