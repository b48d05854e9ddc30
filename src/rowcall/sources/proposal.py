"""What `rowcall add` proposes for a source."""

from dataclasses import dataclass, field
from typing import Any

from rowcall.core.column_types import ColumnType
from rowcall.core.relation import Relation


@dataclass(frozen=True)
class TableProposal:
    name: str
    """Its key under `tables` in rowcall.yml."""
    relation: Relation
    settings: dict[str, Any]
    columns: dict[str, ColumnType]
    key: tuple[str, ...]
    system_key: tuple[str, ...]
    """Rowcall's own columns that tell its rows apart, if it has no key."""
    origin: str
    """In a few words, such as `3 files, 1,200 rows`."""
    has_any_name: bool = False
    """Whether its raw table is named by `name`, which can then be changed."""


@dataclass(frozen=True)
class Proposal:
    settings: dict[str, Any]
    """The source's own, without its tables."""
    tables: list[TableProposal]
    notes: list[str] = field(default_factory=list)
    """What the user should know, or has to decide."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Variables for `.env`."""
