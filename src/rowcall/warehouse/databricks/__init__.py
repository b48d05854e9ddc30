"""Databricks, where dbt builds. A DuckDB file beside it loads the raw tables and holds the ledger."""

from rowcall.warehouse.databricks.warehouse import DatabricksWarehouse

__all__ = ["DatabricksWarehouse"]
