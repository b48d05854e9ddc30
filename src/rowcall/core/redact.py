"""Says what may leave the terminal of an error from a warehouse or dbt.

Any of their messages can quote a row: even a name in one can be a value, after a PIVOT or a macro's `run_query`. So
nothing is taken out of a message. A new one is put together from the parts that are known to be safe: dbt's heading,
the error's kind or number, and a cause from the list below.
"""

import re

from rowcall.core.errors import Message

HIDDEN = "(details hidden: they may quote a row)"
DAMAGED = "The warehouse's file is damaged: a checksum is wrong, or a part of it is missing. Run `rowcall repair`."

_DBT_HEADING = re.compile(
    r"(?:Compilation|Database|Runtime|Parsing|Validation|Dependency|Recursion) Error"
    r"(?: in (?:model|snapshot|seed|test|unit_test|macro|operation|source) [\w.-]+ \([\w./ -]+\.\w+\))?(?: |$)"
)
_DUCKDB_KIND = re.compile(
    r"(?:Binder|Catalog|Connection|Constraint|Conversion|Dependency|Divide by Zero|Extension Autoloading|FATAL|HTTP"
    r"|INTERNAL|INTERRUPT|Invalid Configuration|Invalid Input|Invalid type|IO|Mismatch Type|Missing Extension"
    r"|Not implemented|Out of Memory|Out of Range|Parser|Permission|Sequence|Serialization|Syntax|TransactionContext)"
    r" Error(?=:)"
)
# The error's number and SQL state, and the query's id, under which Snowflake's own history has the whole text.
_SNOWFLAKE_KIND = re.compile(r"\d{6}(?: \([0-9A-Z]{5}\))?(?:: [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?(?=:)")
_DATABRICKS_KIND = re.compile(r"\[[A-Z]+(?:[_.][A-Z]+)+\]")
# It names an object that exists.
_NO_PRIVILEGE = re.compile(
    r": (?:SQL access control error: )?(Insufficient privileges to operate on [a-z ]+ '[\w$.]+')"
)
_CAUSES = {
    "No space left on device": "No space left on device",
    "Disk quota exceeded": "Disk quota exceeded",
    "File too large": "File too large",
    "Permission denied": "Permission denied",
    "Read-only file system": "Read-only file system",
    "Insufficient privileges": "Insufficient privileges",
    "does not exist or not authorized": "an object does not exist or is not authorized",
    "does not exist": "an object does not exist",
    "Referenced column|invalid identifier": "a column was not found",
    "syntax error": "syntax error",
    "Division by zero": "division by zero",
    "reached its statement or warehouse timeout": "the statement timed out",
    "resource monitor .* has exceeded its quota": "a resource monitor's quota is used up",
}
_STORAGE_KINDS = ("", "IO Error", "FATAL Error", "TransactionContext Error", "INTERNAL Error", "Serialization Error")
_DAMAGE = re.compile(
    r"Corrupt database file|Corrupt WAL|corrupt WAL|Data Corruption Error"
    r"|Could not read enough bytes from file|is not a valid DuckDB database file"
)


def without_values(message: str) -> str:
    if shows_damage(message):
        return DAMAGED
    heading, kind, rest = _parts(message)
    if kind.startswith("003001") and (refusal := _NO_PRIVILEGE.match(rest)):
        return ": ".join(filter(None, (heading, kind, refusal[1])))
    cause = next((words for sign, words in _CAUSES.items() if re.search(sign, rest)), "")
    return f"{': '.join(filter(None, (heading, kind, cause))) or 'An error'} {HIDDEN}"


def with_detail(message: str, prefix: str = "") -> Message:
    """The safe text, and the whole one for the terminal."""
    detail = f"{DAMAGED} ({message})" if shows_damage(message) else message
    return Message(prefix + without_values(message), prefix + detail)


def shows_damage(message: str) -> bool:
    """Whether DuckDB found its file damaged. A row that holds the same words fails with another kind of error."""
    _, kind, rest = _parts(message)
    return kind in _STORAGE_KINDS and bool(_DAMAGE.search(rest))


def _parts(message: str) -> tuple[str, str, str]:
    """dbt's heading, the warehouse's kind of error, and the rest. Each counts only in its place, ahead of any value."""
    rest, headings = " ".join(message.split()), []
    while match := _DBT_HEADING.match(rest):
        headings.append(match[0].strip())
        rest = rest[match.end() :]
        if headings[-1].startswith("Compilation"):  # A macro's own words may follow.
            return headings[0], "", rest
    kind = _DUCKDB_KIND.match(rest) or _SNOWFLAKE_KIND.match(rest) or _DATABRICKS_KIND.match(rest)
    return headings[0] if headings else "", kind[0] if kind else "", rest[kind.end() if kind else 0 :]
