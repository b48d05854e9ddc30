"""The adapters: the only package that knows which warehouse is in use."""

from rowcall.config.project import Project
from rowcall.core.extras import require_extra
from rowcall.warehouse.interface import LedgerHooks, Warehouse


def make_warehouse(project: Project, ledger: LedgerHooks) -> Warehouse:
    """Chooses the target's adapter, which nothing else does. Nothing connects until a session is opened."""
    match project.warehouse.type:
        case "duckdb":
            from rowcall.warehouse.duckdb import DuckDBWarehouse

            return DuckDBWarehouse.of(project, ledger)
        case "snowflake":
            require_extra(f"The target {project.target}", "snowflake", "snowflake", "snowflake.connector")
            from rowcall.warehouse.snowflake import SnowflakeWarehouse

            return SnowflakeWarehouse(project, project.warehouse, ledger)
        case "databricks":
            require_extra(f"The target {project.target}", "databricks", "databricks", "databricks.sql")
            from rowcall.warehouse.databricks import DatabricksWarehouse

            return DatabricksWarehouse(project, project.warehouse, ledger)
