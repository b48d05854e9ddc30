"""Takes row values out of a warehouse's error message, so that it may be logged."""

import re

# The kinds of error that quote data. Those about names and syntax quote only SQL.
_ABOUT_DATA = re.compile(
    r"(?:Conversion|Invalid Input|Constraint|Out of Range|Invalid type) Error"
    r"|\b1\d{5} \(\w{5}\)"  # Snowflake's run-time errors are numbered from 100000.
)


def without_values(message: str) -> str:
    """Such messages have no fixed way to quote a value, so only the kind of error is kept."""
    match = _ABOUT_DATA.search(message)
    return f"{message[: match.end()]} (details hidden: they quote a row)" if match else message
