"""The only package that knows which warehouse is in use."""

from importlib.util import find_spec

from rowcall.config.project import Project
from rowcall.config.warehouse import DuckDBSettings
from rowcall.errors import SettingsError
from rowcall.warehouse.interface import Warehouse


def open_warehouse(project: Project) -> Warehouse:
    """The target's warehouse. Nothing connects until a session is opened."""
    if isinstance(project.warehouse, DuckDBSettings):
        from rowcall.warehouse.duckdb import DuckDBWarehouse

        return DuckDBWarehouse(project.root / project.warehouse.path)
    if not (find_spec("snowflake") and find_spec("snowflake.connector")):
        raise SettingsError(
            f"The target {project.target} is on Snowflake, whose packages are not installed. "
            'In a clone of Rowcall, run `pip install ".[snowflake]"`.'
        )
    from rowcall.warehouse.snowflake import SnowflakeWarehouse

    return SnowflakeWarehouse(project.warehouse, project.root)
