"""The only package that knows which warehouse is in use."""

from rowcall.config.project import Project
from rowcall.config.warehouse import DuckDBSettings
from rowcall.warehouse.interface import Warehouse


def open_warehouse(project: Project) -> Warehouse:
    """The target's warehouse. Nothing connects until a session is opened."""
    if isinstance(project.warehouse, DuckDBSettings):
        from rowcall.warehouse.duckdb import DuckDBWarehouse

        return DuckDBWarehouse(project.root / project.warehouse.path)
    from rowcall.warehouse.snowflake import SnowflakeWarehouse

    return SnowflakeWarehouse(project.warehouse, project.root)
