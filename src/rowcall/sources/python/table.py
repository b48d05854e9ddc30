"""One table of a Python source, as its settings and dlt's hints describe it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from rowcall.config.files import FileTable
from rowcall.config.python import Mode, PythonSource, PythonTable
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.names import LINE, ROW_ID
from rowcall.core.relation import Relation
from rowcall.sources.python.items import Hints


@dataclass(frozen=True)
class Table:
    source: str
    relation: Relation
    settings: PythonTable
    hints: Hints
    mode: Mode
    key: tuple[str, ...]
    keeps_history: bool

    @classmethod
    def of(cls, source: str, settings: PythonSource, name: str, hints: Hints | None = None) -> Self:
        own, hints = settings.table(name), hints or Hints()
        mode = own.mode or ("merge" if own.key and hints.mode != "replace" else hints.mode) or "append"
        key = () if mode == "append" else own.key or hints.key
        if hints.unsupported and not own.mode:
            raise RowcallError(
                f"{name} uses {hints.unsupported}, which Rowcall does not have. Give it a `mode` in rowcall.yml: "
                "`merge` keeps the last row of each key, and `history: true` every version."
            )
        if mode == "merge" and not (key or hints.merge_key):
            raise RowcallError(f"`mode: merge` needs a key. Give {name} one in rowcall.yml, such as `key: [id]`.")
        if own.history and not key:
            raise RowcallError(f"`history: true` needs a key, and the mode `merge` or `replace`. Give them to {name}.")
        if needed := sorted(own.excluded.intersection([*key, *hints.merge_key, hints.latest_by, hints.deleted_by])):
            raise RowcallError(f"{name} is merged by {needed[0]}. Take that out of `exclude_columns`.")
        keeps_history = bool(key) and (settings.history if own.history is None else own.history)
        return cls(source, Relation(settings.raw_schema(source), name), own, hints, mode, key, keeps_history)

    @property
    def name(self) -> str:
        return self.relation.name

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that tell its stored rows apart."""
        return self.key or ((ROW_ID,) if self.mode == "replace" else (LINE,))

    @property
    def merge_key(self) -> tuple[str, ...]:
        return self.hints.merge_key if self.mode == "merge" else ()

    @cached_property
    def declared(self) -> dict[str, ColumnType]:
        """The types that values are cast to. A column that is renamed takes no hint."""
        hinted = {name: kind for name, kind in self.hints.columns.items() if name not in self.settings.rename}
        return hinted | self.settings.columns

    @cached_property
    def as_file_table(self) -> FileTable:
        """The settings under which the reader of files casts and masks its rows."""
        shared = {"rename", "date_order", "null_values", "exclude_columns", "hash_columns"}
        own = self.settings.model_dump(include=shared)
        return FileTable(files="*", key=self.key, columns=self.declared, decimal_mark=".", **own)
