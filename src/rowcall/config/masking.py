"""The settings by which a table of any kind of source keeps a column's values out of the warehouse."""

from collections.abc import Collection, Mapping
from typing import Self

from pydantic import model_validator

from rowcall.config.base import Settings
from rowcall.core.column_types import ColumnType
from rowcall.core.names import snake_case


class MaskSettings(Settings):
    exclude_columns: tuple[str, ...] = ()
    """Columns that are never stored."""
    hash_columns: tuple[str, ...] = ()
    """Columns that are stored only as a keyed hash, which is the same in every table of the warehouse."""

    @property
    def excluded(self) -> frozenset[str]:
        """Gives the excluded columns by their names in the raw table."""
        return frozenset(map(snake_case, self.exclude_columns))

    @property
    def hashed(self) -> frozenset[str]:
        """Gives the hashed columns by their names in the raw table."""
        return frozenset(map(snake_case, self.hash_columns))

    @property
    def masked(self) -> frozenset[str]:
        return self.excluded | self.hashed

    def as_stored(self, columns: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
        """Gives these columns without the excluded ones, and with the hashed ones as text."""
        excluded, hashed = self.excluded, self.hashed
        return {name: "text" if name in hashed else kind for name, kind in columns.items() if name not in excluded}

    def check_masks(self, key: Collection[str], from_path: Collection[str] = ()) -> None:
        """Raises ValueError if a masked column is one whose values must be stored."""
        if names := sorted(self.excluded.intersection(key)):
            raise ValueError(f"the key needs {names[0]}: move it from `exclude_columns` to `hash_columns`")
        if names := sorted(self.masked.intersection(from_path)):
            raise ValueError(f"{names[0]} is part of each file's path, which is stored, so it cannot be masked")

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if both := sorted({*self.exclude_columns} & {*self.hash_columns}):
            raise ValueError(f"{both[0]} is in both `exclude_columns` and `hash_columns`")
        return self
