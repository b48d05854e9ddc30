"""DuckDB, the embedded warehouse."""

from rowcall.warehouse.duckdb.session import DuckDBSession
from rowcall.warehouse.duckdb.warehouse import DuckDBWarehouse

__all__ = ["DuckDBSession", "DuckDBWarehouse"]
