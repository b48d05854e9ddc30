"""A deleted row stays in a warehouse's storage for a while. This removes it, or says how long it stays."""

import glob
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.warehouse.duckdb import DuckDBWarehouse
from rowcall.warehouse.duckdb.generations import Generations
from rowcall.warehouse.duckdb.salvage import rewrite
from rowcall.warehouse.interface import Warehouse

_FAIL_SAFE_DAYS = 7


@dataclass
class Purge:
    done: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


def storage_copies(warehouse: Warehouse) -> list[Path]:
    """The folders in which a repair has left, or had begun, a copy of the whole warehouse."""
    if not isinstance(warehouse, DuckDBWarehouse):
        return []
    place = warehouse.path.resolve()
    endings = ("damaged-*", "copying", "repairing")
    return sorted(path for end in endings for path in place.parent.glob(f"{glob.escape(place.name)}.{end}/"))


def storage_files(warehouse: Warehouse) -> set[Path]:
    """Those whose content is known by reading the tables."""
    if not isinstance(warehouse, DuckDBWarehouse):
        return set()
    with warehouse.lock():
        readers = [generation.file for generation in Generations(warehouse.path.resolve()).all()]
    return {warehouse.path.resolve(), warehouse.metadata_copy.resolve(), *readers}


def purge(warehouse: Warehouse, changed: Collection[Relation]) -> Purge:
    """Call it outside any session. `changed` are the tables that rows have left."""
    databases = sorted({table.database for table in changed} - {""})
    if not isinstance(warehouse, DuckDBWarehouse):
        return Purge([_retention(warehouse, databases)])
    rewrite(warehouse)
    done = [f"{warehouse.path.name} was written anew, without the bytes of deleted rows."]
    for folder in storage_copies(warehouse):
        shutil.rmtree(folder)
        done.append(f"Deleted {folder.name}, a copy that `rowcall repair` had made.")
    advice = "Copy it to a new file with DuckDB's COPY FROM DATABASE, and delete the old one."
    return Purge(done, [f"The attached database {name} has their bytes in free blocks. {advice}" for name in databases])


def _retention(warehouse: Warehouse, databases: Collection[str]) -> str:
    with warehouse.read() as db:
        views = (db.name(Relation("information_schema", "tables", name)) for name in ("", *databases))
        days = max(int(db.value(f"select max(retention_time) from {view}") or 0) for view in views)
    end = datetime.now(UTC) + timedelta(days=days + _FAIL_SAFE_DAYS)
    return (
        f"Snowflake keeps what was deleted: Time Travel for up to {counted(days, 'day')}, and Fail-safe for "
        f"{_FAIL_SAFE_DAYS} days more, so until {end:%Y-%m-%d %H:%M} UTC."
    )
