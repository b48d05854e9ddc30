"""What reading a source gives: rows for a table, and the points at which they may commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

from rowcall.config.python import Mode
from rowcall.core.column_types import ColumnType

State: TypeAlias = dict[str, Any]
Dicts: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True)
class Hints:
    """What a dlt resource says of its table. The table's settings go before it."""

    mode: Mode | None = None
    key: tuple[str, ...] = ()
    columns: Mapping[str, ColumnType] = field(default_factory=dict)
    merge_key: tuple[str, ...] = ()
    """A load replaces all stored rows that share these columns' values with one of its own."""
    latest_by: str | None = None
    """Of several rows with one key, the one that is greatest in this column counts."""
    deleted_by: str | None = None
    """A row in which this column is true, or holds any other value than a boolean, is a delete."""
    unsupported: str | None = None
    """A way of merging that Rowcall does not have."""


@dataclass(frozen=True)
class Rows:
    table: str
    """As the function spells it."""
    data: Dicts | Mapping[str, pa.Array | list[Any]] = field(repr=False)
    """Rows, or columns by their names. The function may change them once it goes on."""
    hints: Hints = field(default_factory=Hints)


@dataclass(frozen=True)
class Checkpoint:
    """Says that the state covers exactly the rows so far."""

    state: str = field(repr=False)
    """As JSON."""
    is_last: bool = False
