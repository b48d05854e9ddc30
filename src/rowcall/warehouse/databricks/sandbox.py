"""A sandbox or a trial on Databricks is a catalog of its own, which is named after the target's."""

from contextlib import closing
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.config.warehouse import DatabricksSettings
from rowcall.core.names import quoted
from rowcall.warehouse.databricks.connection import Connection
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.sandbox import Sandboxes


@dataclass(frozen=True)
class DatabricksSandboxes(Sandboxes):
    settings: DatabricksSettings

    def production_database(self) -> str | None:
        """Without its ledger, nothing tells what production has."""
        return self.settings.database_name if (self.target.root / self.settings.file).is_file() else None

    def _elsewhere(self) -> set[str]:
        start = f"{self.settings.database_name}_sandbox_"
        return {name.removeprefix(start) for name in _catalogs(self.settings) if name.startswith(start)}

    def _with_database(self, sandbox: Project) -> Project:
        changes = {"catalog": self._catalog(sandbox), "path": sandbox.state_dir / "landing.duckdb"}
        return replace(sandbox, warehouse=self.settings.model_copy(update=changes))

    def _make_database(self, sandbox: Project) -> None:
        """What an earlier use has left in it stays."""
        if (catalog := self._catalog(sandbox)) not in _catalogs(self.settings):
            create_catalog(self.settings, catalog)

    def _drop_database(self, sandbox: Project) -> bool:
        if was_there := (catalog := self._catalog(sandbox)) in _catalogs(self.settings):
            drop_catalog(self.settings, catalog)
        return was_there

    def _catalog(self, sandbox: Project) -> str:
        return f"{self.settings.database_name}_sandbox_{sandbox.sandbox}"


def create_catalog(settings: DatabricksSettings, name: str) -> None:
    try:
        _run(settings, f"create catalog {quoted(name, '`')}")
    except WarehouseError as error:
        advice = f" This needs the catalog {name}. Grant CREATE CATALOG on the metastore, or have that one made."
        raise WarehouseError(f"{error}{advice}", f"{error.detail}{advice}") from None


def drop_catalog(settings: DatabricksSettings, name: str) -> None:
    _run(settings, f"drop catalog {quoted(name, '`')} cascade")


def _catalogs(settings: DatabricksSettings) -> list[str]:
    return _run(settings, "select catalog_name from system.information_schema.catalogs")


def _run(settings: DatabricksSettings, sql: str) -> list[str]:
    """Gives the first column of the answer."""
    with closing(Connection(settings.dbt_output)) as connection:
        return [value for column in connection.run(sql).columns[:1] for value in column.to_pylist()]
