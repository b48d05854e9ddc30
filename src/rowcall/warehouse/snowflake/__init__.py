"""Snowflake, the production warehouse. Importing this package needs the `snowflake` extra."""

from rowcall.warehouse.snowflake.warehouse import SnowflakeWarehouse

__all__ = ["SnowflakeWarehouse"]
