"""A sandbox on Snowflake is a transient database, which is named after the target's."""

from contextlib import closing
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.names import quoted
from rowcall.warehouse.interface import Warehouse, WarehouseError
from rowcall.warehouse.sandbox import Sandboxes
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.sign_in import read_sign_in


@dataclass(frozen=True)
class SnowflakeSandboxes(Sandboxes):
    settings: SnowflakeSettings
    production: Warehouse

    def production_database(self) -> str:
        return self.settings.database.lower()

    def _elsewhere(self) -> set[str]:
        start = f"{self.production_database()}_sandbox_"
        with self.production.read() as db:
            databases = [name.lower() for (name,) in db.rows("select database_name from information_schema.databases")]
        return {name.removeprefix(start) for name in databases if name.startswith(start)}

    def _with_database(self, sandbox: Project) -> Project:
        database = f"{self.settings.database}_SANDBOX_{sandbox.sandbox}".upper()
        return replace(sandbox, warehouse=self.settings.model_copy(update={"database": database}))

    def _make_database(self, sandbox: Project) -> None:
        """What an earlier use has left in it stays."""
        if not _run(sandbox, "select current_database()"):
            _run(sandbox, "create transient database {}")

    def _drop_database(self, sandbox: Project) -> bool:
        if was_there := bool(_run(sandbox, "select current_database()")):
            _run(sandbox, "drop database {}")
        return was_there


def _run(sandbox: Project, sql: str) -> object:
    """Gives the first value of the answer. `{}` stands for the sandbox's database."""
    settings = sandbox.warehouse
    assert isinstance(settings, SnowflakeSettings)
    with closing(Connection.open(read_sign_in(settings, sandbox.root), settings.network_timeout)) as connection:
        try:
            with connection.run(sql.format(quoted(settings.database))) as cursor:
                return (cursor.fetchone() or [None])[0]
        except WarehouseError as error:
            advice = f" The sandbox is the database {settings.database}; infra/snowflake/developers.sql has its grants."
            raise WarehouseError(f"{error}{advice}", f"{error.detail}{advice}") from None
