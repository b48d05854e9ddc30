"""Reads the environment variables that set limits on the local Prefect server."""

import os

from rowcall.core.errors import SettingsError


def whole_number(variable: str, default: int, unit: str) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal():
        raise SettingsError(f"{variable} must be a whole number of {unit}.")
    return int(text)
