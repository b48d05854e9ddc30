"""Rowcall: event-driven ELT on Prefect and dbt that accounts for every row. Only `rowcall.api` is public."""

__version__ = "0.3.0"
