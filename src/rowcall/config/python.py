"""Settings of a source whose rows come from a Python function."""

import re
from datetime import timedelta
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from rowcall.config.base import Duration, OptionalText, RawSchema, Share, SourceSettings
from rowcall.config.masking import MaskSettings
from rowcall.core.column_types import ColumnType, declared_type
from rowcall.core.names import raw_schema, snake_case

Mode = Literal["append", "merge", "replace"]
_FUNCTION = re.compile(r"(?P<file>(?!\w+://).+\.py)(?::(?P<name>[^\W\d]\w*))?")


def names_a_function(text: str) -> bool:
    return bool(_FUNCTION.fullmatch(text))


def _plain_name(name: str) -> str:
    if not (plain := snake_case(name)):
        raise ValueError("a name needs a letter or a digit")
    return plain


_PlainName = Annotated[str, AfterValidator(_plain_name)]


class PythonTable(MaskSettings):
    mode: Mode | None = None
    """By default `merge` with a key and `append` without, or else what a dlt resource says."""
    key: Annotated[tuple[_PlainName, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()
    """The columns that identify a row. By default, a dlt resource's primary key."""
    history: bool | None = None
    """Keep every version of its rows in `<table>__history`. It needs a key. By default, as the source says."""
    columns: dict[_PlainName, Annotated[ColumnType, AfterValidator(declared_type)]] = {}
    """Declared types: text, integer, decimal(p,s), float, boolean, date, timestamp or json."""
    rename: dict[str, _PlainName] = {}
    """Names for columns, by their spelling in the rows, such as `{"+1": thumbs_up}`."""
    max_bad_rows: Share = 0
    """The share of a load's rows that may go to quarantine. Above it, the load is refused."""
    max_deleted_rows: Share = 0.5
    """The share of the table that `replace` or a resync may delete."""
    duplicate_rows: Literal["refuse", "load"] = "refuse"
    """What to do with a load that repeats the last one's rows in an `append` table."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Settles dates such as 03/04/2024."""
    null_values: tuple[str, ...] = ()
    """Texts that mean "no value" in a declared column that is not text, such as `NA`."""
    expect_every: Duration = None
    """The table is overdue when it gets no row for this long, such as `1d`."""

    @model_validator(mode="after")
    def _masks_fit(self) -> Self:
        self.check_masks(self.key)
        return self


class PythonSource(SourceSettings):
    python: OptionalText
    """A file and a function in it, such as `sources/crm.py:read`. Empty switches the source off."""
    poll_every: Duration = None
    """How often a schedule calls the function, such as `15m`. Without it, only the sweep does."""
    schema_name: Annotated[RawSchema | None, Field(alias="schema")] = None
    """The warehouse's schema for its tables. By default `raw_<source>`."""
    history: bool = False
    """Keep every version of the rows of each table that has a key in `<table>__history`."""
    tables: Annotated[
        dict[_PlainName, Annotated[PythonTable, BeforeValidator(lambda value: value or {})]],
        BeforeValidator(lambda value: value or {}),
    ] = {}
    """Settings of the tables that need any. Every table that the function yields is loaded."""

    @field_validator("python")
    @classmethod
    def _file_and_function(cls, python: str | None) -> str | None:
        if python and not names_a_function(python):
            raise ValueError("name a file and a function in it, such as sources/crm.py:read")
        return python

    @field_validator("poll_every")
    @classmethod
    def _long_enough(cls, interval: timedelta | None) -> timedelta | None:
        if interval is not None and interval < timedelta(seconds=1):
            raise ValueError("the shortest is 1s")
        return interval

    @property
    def function(self) -> tuple[PurePath, str]:
        """Gives the file and the function's name, which is `read` unless it is given."""
        match = _FUNCTION.fullmatch(self.python or "")
        assert match
        return PurePath(match["file"]), match["name"] or "read"

    def table(self, name: str) -> PythonTable:
        return self.tables.get(name) or PythonTable()

    def raw_schema(self, source: str) -> str:
        """`source` is this one's name."""
        return self.schema_name or raw_schema(source)

    @property
    def kind(self) -> Literal["python"]:
        return "python"

    @property
    def is_on(self) -> bool:
        return self.python is not None
