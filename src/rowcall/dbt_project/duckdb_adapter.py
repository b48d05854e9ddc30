"""dbt's side of a session's database instance. Importing it imports dbt."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from dbt.adapters.duckdb import environments
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.adapters.duckdb.credentials import DuckDBCredentials
from dbt.adapters.duckdb.environments.local import LocalEnvironment


class SessionEnvironment(LocalEnvironment):  # type: ignore[misc]
    """Sets up a profile's extensions, secrets, plugins and attached databases once, and lasts as long as the session.

    DuckDB gives it the session's instance, since both name the same file with the same configuration.
    """

    def __init__(self, output: Mapping[str, Any]) -> None:
        self.conn: Any = None
        settings = DuckDBCredentials.translate_aliases(deepcopy(dict(output)))
        was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # A plugin may lie in the dbt project.
        try:
            super().__init__(DuckDBCredentials.from_dict(settings))
        finally:
            sys.dont_write_bytecode = was_off
        self.conn = self.initialize_db(self.creds, self._plugins)

    def checkpoint(self) -> None:
        """Left to the session, which first brings its copy of the file's metadata up to date."""

    def close(self) -> None:
        """Left to `end`."""

    def end(self) -> None:
        self.conn.close()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """dbt takes this environment for the warehouse's file, in place of one of its own."""
        create = environments.create
        DuckDBConnectionManager.close_all_connections()
        environments.create = lambda creds: self if creds.path == self.creds.path else create(creds)
        try:
            yield
        finally:
            environments.create = create
            DuckDBConnectionManager.close_all_connections()
