"""Rowcall: event-driven ELT on Prefect and dbt that accounts for every row. Only `rowcall.api` is public."""

import sys

from rowcall.core.outdated import MissingModuleHint

__version__ = "0.3.0"

sys.meta_path.append(MissingModuleHint())
