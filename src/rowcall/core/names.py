"""The names that Rowcall gives to columns and schemas."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError

SYNCED = "_fivetran_synced"
DELETED = "_fivetran_deleted"
ROW_ID = "_fivetran_id"
FILE = "_file"
LINE = "_line"
MODIFIED = "_modified"
SYSTEM_COLUMNS = frozenset({SYNCED, DELETED, ROW_ID, FILE, LINE, MODIFIED})
OUTDATED = "_file_outdated"
"""True in a row of a file whose period has had a newer delivery, and otherwise NULL."""

HISTORY_SUFFIX = "__history"
LOADING_SUFFIX = "__rowcall_loading"
START = "_fivetran_start"
END = "_fivetran_end"
ACTIVE = "_fivetran_active"
INFERRED = "_rowcall_inferred"
HISTORY_COLUMNS = (START, END, ACTIVE, INFERRED)

LAYERS = ("staging", "history", "intermediate", "marts")
ENRICHED = "enriched"
LEDGER = "rowcall"
VERSION_SCHEMA = "rowcall_kept"
OVERRULED = "rowcall_overruled"
WORK_PREFIX = "rowcall_work_"
RESERVED_SCHEMAS = frozenset({*LAYERS, ENRICHED, LEDGER, VERSION_SCHEMA, OVERRULED, "information_schema"})

LONGEST_NAME = 255
_NO_COLUMN_ON_SNOWFLAKE = frozenset(
    {"current_date", "current_time", "current_timestamp", "current_user", "localtime", "localtimestamp"}
)

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """`movieId` and `Movie ID` both give `movie_id`. Letters of any script are kept.

    The result is never a system column and never holds `__`, which leaves such names to Rowcall.
    It is empty for a name with no letter or digit.
    """
    name = unicodedata.normalize("NFC", name.strip())
    spaced = _WORD_BREAK.sub(" ", name).lower()
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in spaced).split()
    plain = "_".join(words)
    keeps_underscore = plain and name.startswith("_") and f"_{plain}" not in SYSTEM_COLUMNS
    return f"_{plain}" if keeps_underscore else plain


def snake_case_all(names: Iterable[str], place: str) -> dict[str, str]:
    """Each name with its snake_case form. Two that would collide are an error."""
    taken: dict[str, str] = {}
    for name in names:
        snake = snake_case(name)
        if not snake:
            raise RowcallError(f"{place}: the name {name!r} has no letter or digit. Rename it.")
        if snake in taken:
            raise RowcallError(f"{place}: {taken[snake]!r} and {name!r} would both become {snake}. Rename one.")
        taken[snake] = name
    return {name: snake for snake, name in taken.items()}


def data_columns(names: Iterable[str]) -> list[str]:
    """Picks the source's own columns from those of a raw table."""
    return [name for name in names if name not in SYSTEM_COLUMNS and "__" not in name]


def raw_schema(source: str) -> str:
    return f"raw_{source}"


def quoted(name: str, mark: str = '"') -> str:
    """As an SQL identifier, spelled just as it is."""
    return mark + name.replace(mark, mark * 2) + mark


def folded_name(name: str) -> str:
    """A name as a user or dbt has written it, without its quotes and in lower case."""
    return name.strip('"`').lower()


def stored_name(name: str) -> str:
    """With a to z in upper case, which is what an unquoted name means on Snowflake.

    Other letters stay: DuckDB ignores the case of ASCII alone, and one spelling must find the name on both warehouses.
    """
    return name.encode().upper().decode()


def snowflake_column(name: str) -> str:
    """The name under which Snowflake stores a column: its own, unless Snowflake refuses that even in quotes."""
    if len(name) > LONGEST_NAME:
        ending = f"__{digest(name)[:12]}"
        return name[: LONGEST_NAME - len(ending)] + ending
    return f"{name}__" if name in _NO_COLUMN_ON_SNOWFLAKE else name


def own_column(name: str) -> str:
    """Undoes `snowflake_column` for a name that was not cut."""
    return name[:-2] if name.endswith("__") and name[:-2] in _NO_COLUMN_ON_SNOWFLAKE else name
