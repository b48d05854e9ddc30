"""The adapters: the only package that knows which warehouse is in use."""

from collections.abc import Callable

from rowcall.config.project import Project
from rowcall.config.warehouse import DuckDBSettings
from rowcall.core.errors import SettingsError
from rowcall.core.extras import require_extra
from rowcall.warehouse.damage import Salvage
from rowcall.warehouse.interface import LedgerHooks, Session, Warehouse


def make_warehouse(project: Project, ledger: LedgerHooks) -> Warehouse:
    """The target's warehouse. Nothing connects until a session is opened."""
    if isinstance(project.warehouse, DuckDBSettings):
        from rowcall.warehouse.duckdb import DuckDBWarehouse

        return DuckDBWarehouse.of(project, ledger)
    require_extra(f"The target {project.target}", "snowflake", "snowflake", "snowflake.connector")
    from rowcall.warehouse.snowflake import SnowflakeWarehouse

    return SnowflakeWarehouse(project.warehouse, project.root, ledger)


def salvage_storage(
    project: Project, ledger: LedgerHooks, reconcile: Callable[[Session, Salvage], None]
) -> Salvage | None:
    """Replaces damaged storage with what can be saved of it, once `reconcile` has seen that. None if it is sound."""
    if not isinstance(project.warehouse, DuckDBSettings):
        raise SettingsError(
            f"The target {project.target} is on Snowflake, which looks after its own storage: there is no file to "
            "repair. `rowcall resync SOURCE` reads a source again, and `rowcall build --full-refresh` builds anew."
        )
    from rowcall.warehouse.duckdb import DuckDBWarehouse
    from rowcall.warehouse.duckdb.salvage import salvage

    return salvage(DuckDBWarehouse.of(project, ledger), reconcile)
