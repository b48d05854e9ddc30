"""Makes a sound DuckDB file out of a damaged one. It works on a copy, and the result takes its place in one step."""

import filecmp
import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from rowcall.core import progress
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.relation import Relation
from rowcall.warehouse.damage import Salvage, WarehouseDamaged
from rowcall.warehouse.duckdb import blocks
from rowcall.warehouse.duckdb.dialect import literal
from rowcall.warehouse.duckdb.file_locks import once_unlocked, take_lock
from rowcall.warehouse.duckdb.file_session import connect
from rowcall.warehouse.duckdb.files import WarehouseFiles, wal_of
from rowcall.warehouse.duckdb.session import DuckDBSession
from rowcall.warehouse.duckdb.torn_write import MetadataCopy, copy_path
from rowcall.warehouse.interface import WarehouseError, WholeSession

_BAD_BLOCK = re.compile(r"computed checksum (\d+) does not match stored checksum \d+ in block at location (\d+)")
_BAD_WAL_ENTRY = re.compile(r"Corrupt WAL file: entry at byte position (\d+)")


def salvage(warehouse: WarehouseFiles, reconcile: Callable[[WholeSession, Salvage], None]) -> Salvage | None:
    """None if the file is sound. `reconcile` gets the new file before anybody else can."""
    place = warehouse.path.resolve()
    work = Path(f"{place}.repairing")
    with warehouse.lock():
        if warehouse.repaired.exists():
            _swap(warehouse)
        shutil.rmtree(work, ignore_errors=True)
        if not place.exists() or _is_sound(place):
            return None
        with _exclusive(place) as file:
            found = Salvage(_back_up(place, file, warehouse.metadata_copy))
            try:
                new = _recover(Path(shutil.copytree(found.backup, work)) / place.name, found)
                with connect(new) as connection:
                    reconcile(DuckDBSession(connection), found)
                    DuckDBSession(connection).execute("checkpoint")
                shutil.copymode(place, new)
                new.rename(warehouse.repaired)
            except (WarehouseDamaged, WarehouseError) as error:
                what = (
                    f"{place} could not be repaired, and is unchanged. Put a backup of your own in its place; or move "
                    "it and its .wal away, and `rowcall run` starts over from the sources. "
                    f"A copy is in {found.backup}."
                )
                why = error.found if isinstance(error, WarehouseDamaged) else error.detail
                raise RowcallError(what, f"{what}\n{why}") from None
            finally:
                shutil.rmtree(work, ignore_errors=True)
            _swap(warehouse)
        return found


def rewrite(warehouse: WarehouseFiles) -> None:
    """Writes a sound file anew. Deleted values stay in an old one's free blocks, statistics, indexes and log."""
    place = warehouse.path.resolve()
    work = Path(f"{place}.rewriting")
    with warehouse.lock():
        shutil.rmtree(work, ignore_errors=True)
        try:
            with connect(place) as connection:
                DuckDBSession(connection).execute("checkpoint")
            before = place.stat().st_mtime_ns
            new = _copy_tables(place, work, without=set())
            shutil.copymode(place, new)
            with _exclusive(place):
                if place.stat().st_mtime_ns != before or wal_of(place).exists():
                    raise TransientError(f"Another program wrote to {place} while it was copied. Run this again.")
                warehouse.metadata_copy.unlink(missing_ok=True)
                new.replace(place)
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _swap(warehouse: WarehouseFiles) -> None:
    """The old log goes first, since it must never meet the new file. No session opens until the rename."""
    place = warehouse.path.resolve()
    for stale in (wal_of(place), warehouse.metadata_copy):
        stale.unlink(missing_ok=True)
    warehouse.repaired.replace(place)


@contextmanager
def _exclusive(place: Path) -> Iterator[BinaryIO]:
    """Takes the lock that DuckDB does, which keeps other programs out as long as no other handle is closed."""
    with place.open("r+b") as file:
        take_lock(file)
        yield file


def _back_up(place: Path, file: BinaryIO, metadata_copy: Path) -> Path:
    """A repair that is repeated keeps the first one's copy."""
    progress.say(f"Copying {place.name}")
    new = Path(f"{place}.copying")
    shutil.rmtree(new, ignore_errors=True)
    new.mkdir(mode=0o700)
    try:
        with (new / place.name).open("wb") as copy:
            shutil.copyfileobj(file, copy)
        for path, name in ((wal_of(place), wal_of(place).name), (metadata_copy, copy_path(place).name)):
            if path.exists():
                shutil.copyfile(path, new / name)
        names = sorted(os.listdir(new))
        for name in names:
            with (new / name).open("rb") as copy:
                os.fsync(copy.fileno())
        for earlier in place.parent.glob(f"{glob.escape(place.name)}.damaged-*/"):
            if sorted(os.listdir(earlier)) == filecmp.cmpfiles(new, earlier, names, shallow=False)[0] == names:
                return earlier
        return new.rename(f"{place}.damaged-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _recover(path: Path, found: Salvage) -> Path:
    """Gives a file with all that can be read of this one, which it changes."""
    with path.open("r+b") as file:
        found.restored_blocks = MetadataCopy(path, file).restore()
    is_catalog_unverified = _make_openable(path, found)
    if not is_catalog_unverified and _is_sound(path):
        return path
    unreadable = _unreadable(path, for_any_reason=is_catalog_unverified)
    found.unverified = set(_tables(path) if is_catalog_unverified else ())
    if wrong := _wrong_checksums(path, only_metadata=True):  # DuckDB reads a table's own when it is first used.
        with path.open("r+b") as file:
            for place, right in wrong.items():
                blocks.write(file, place, right)
        found.unverified |= unreadable.keys()
        unreadable = _unreadable(path, for_any_reason=True)
    found.lost = unreadable
    found.unverified -= unreadable.keys()
    return _copy_tables(path, path.parent / "new", without=set(unreadable))


def _make_openable(path: Path, found: Salvage) -> bool:
    """Whether that took a checksum to be overruled."""
    overruled: set[int] = set()
    while True:
        try:
            connect(path, read_only=True).close()
            return bool(overruled)
        except WarehouseDamaged as error:
            wal, entry, block = wal_of(path), _BAD_WAL_ENTRY.search(error.found), _BAD_BLOCK.search(error.found)
            if "replaying WAL" in error.found and wal.exists():
                found.lost_commits = True
                if entry and int(entry[1]) < wal.stat().st_size:
                    os.truncate(wal, int(entry[1]))  # DuckDB replays the commits that are whole.
                else:
                    wal.unlink()
            elif block and int(block[2]) not in overruled:
                overruled.add(int(block[2]))
                with path.open("r+b") as file:
                    blocks.write(file, int(block[2]), int(block[1]).to_bytes(blocks.CHECKSUM_BYTES, "little"))
            else:
                raise


def _is_sound(path: Path) -> bool:
    """A block that nothing uses may be torn. No query reads all of an index, so with one every block counts."""
    try:
        with _reading(path) as db:
            has_index = db.value("select count(*) from duckdb_tables() where index_count > 0")
        return not _wrong_checksums(path, only_metadata=not has_index) and not _unreadable(path)
    except WarehouseDamaged:
        return False


@contextmanager
def _reading(path: Path) -> Iterator[DuckDBSession]:
    with connect(path, read_only=True) as connection:
        yield DuckDBSession(connection)


def _tables(path: Path) -> list[Relation]:
    """In the order in which they were made, as foreign keys need."""
    with _reading(path) as db:
        rows = db.rows("select schema_name, table_name from duckdb_tables() order by table_oid")
    return [Relation(schema.lower(), name.lower()) for schema, name in rows]


def _unreadable(path: Path, *, for_any_reason: bool = False) -> dict[Relation, int | None]:
    """Reads every value of every table. An error can end the connection, so each is followed by a new one."""
    waiting, unreadable = _tables(path), {}
    while waiting:
        with _reading(path) as db:
            while waiting:
                table, count = waiting.pop(), None
                progress.say(f"Reading {table}")
                try:
                    count = db.value(f"select count(*) from {db.name(table)}")
                    db.rows(f"select max(hash(columns(*))) from {db.name(table)}")
                except (WarehouseDamaged, WarehouseError) as error:
                    if not (for_any_reason or isinstance(error, WarehouseDamaged)):
                        raise
                    unreadable[table] = count
                    break
    return unreadable


def _wrong_checksums(path: Path, *, only_metadata: bool) -> dict[int, bytes]:
    """The right one, by the block's place."""
    with _reading(path) as db:
        [(size, count)] = db.rows("select block_size, total_blocks from pragma_database_size()")
        ids = (
            [id for (id,) in db.rows("select block_id from pragma_metadata_info()")] if only_metadata else range(count)
        )
    wrong = {}
    with path.open("rb") as file:
        for place in (blocks.FIRST_BLOCK + id * size for id in ids):
            block = blocks.read(file, place, size)
            if len(block) == size and any(block) and not blocks.is_intact(block, size):
                wrong[place] = blocks.checksum(block)
    return wrong


def _copy_tables(path: Path, folder: Path, without: set[Relation]) -> Path:
    """Into a new file, which so has no damaged block, and new indexes. Views name the file, so it keeps its name."""
    new, tables = folder / path.name, _tables(path)
    new.parent.mkdir()
    with connect(new) as connection:
        db = DuckDBSession(connection)
        db.keep_order()
        own = db.quote(db.value("select current_database()"))
        once_unlocked(lambda: db.execute(f"attach {literal(path)} as rowcall_damaged (read_only)"), shared=True)
        db.execute(f"copy from database rowcall_damaged to {own} (schema)")
        for table in tables:
            if table not in without:
                progress.say(f"Copying {table}")
                stored = db.rows(
                    "select column_name from duckdb_columns() where database_name = current_database()"
                    " and lower(schema_name) = ? and lower(table_name) = ? and not is_generated",
                    [table.schema, table.name],
                )
                columns = ", ".join(db.quote(column) for (column,) in stored)
                damaged = db.name(replace(table, database="rowcall_damaged"))
                db.execute(f"insert into {db.name(table)} ({columns}) select {columns} from {damaged}")
        for table in reversed(tables):
            if table in without:
                db.execute(f"drop table {db.name(table)}")
        db.execute("checkpoint")
    return new
