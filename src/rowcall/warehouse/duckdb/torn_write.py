"""Keeps a copy of a DuckDB file's metadata beside it, so that a write that a kill tore can be undone.

A checkpoint rewrites blocks of metadata in place, and the system may end a killed process's write half way. The rewrite
changes only the block's checksum and the slots that the last checkpoint does not use. A torn block is put back only if
the file's headers still name the checkpoint that was copied, and every slot that it uses is as in the copy.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import duckdb
import msgspec

from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.duckdb import blocks
from rowcall.warehouse.duckdb.blocks import CHECKSUM_BYTES, FIRST_BLOCK, HEADER_BYTES


class _Block(msgspec.Struct):
    place: int
    free_slots: frozenset[int]
    content: bytes

    def is_used_alike_in(self, other: bytes) -> bool:
        pairs = enumerate(zip(blocks.slots(self.content), blocks.slots(other), strict=True))
        return len(other) == len(self.content) and all(a == b for slot, (a, b) in pairs if slot not in self.free_slots)


class _Checkpoint(msgspec.Struct):
    headers: bytes = b""
    blocks: list[_Block] = []


def copy_path(warehouse: Path) -> Path:
    """Where the copy is, if it is beside the file."""
    return Path(f"{warehouse}.metadata")


class MetadataCopy:
    """`file` must stay open while this process uses the warehouse: closing any handle of it drops DuckDB's lock."""

    def __init__(self, path: Path, file: BinaryIO, place: Path | None = None) -> None:
        self._warehouse, self._path, self.file = path, place or copy_path(path), file
        self._copied_headers = b""

    def check(self, *, after_kill: bool) -> None:
        """Call it before DuckDB opens the file. Undoes a torn write, and raises for any other damage that it sees."""
        kept = self._read()
        self._copied_headers = b""
        if kept.headers != self._headers():
            return
        if not any(self._changed(kept)):
            self._copied_headers = kept.headers
            return
        try:
            fcntl.lockf(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The lock that DuckDB takes.
        except (BlockingIOError, PermissionError):  # Another program is writing. DuckDB will not open the file either.
            return
        try:
            broken = list(self._broken(kept)) if kept.headers == self._headers() else []
            if broken and not (after_kill and all(block.is_used_alike_in(found) for block, found in broken)):
                raise WarehouseDamaged(f"The metadata at byte {broken[0][0].place} of {self._warehouse} has changed.")
            for block, _ in broken:
                blocks.write(self.file, block.place, block.content)
        finally:
            fcntl.lockf(self.file, fcntl.LOCK_UN)

    def refresh(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Call it before anything that may checkpoint. It copies only if there has been a checkpoint since."""
        if (headers := self._headers()) == self._copied_headers:
            return
        query = "select block_id, free_list, block_size from pragma_metadata_info(), pragma_database_size()"
        found = connection.execute(f"{query} where database_name = current_database()").fetchall()
        copies = [
            _Block(place := FIRST_BLOCK + id * size, frozenset(free), blocks.read(self.file, place, size))
            for id, free, size in found
        ]
        self._copied_headers, new = headers, Path(f"{self._path}.new")
        with suppress(OSError):  # A full disk must not keep readers out. The old copy is known by its headers.
            with new.open("wb") as file:
                shutil.copymode(self._warehouse, new)  # It holds the least and greatest values of columns.
                file.write(msgspec.msgpack.encode(_Checkpoint(headers, copies)))
                file.flush()
                os.fsync(file.fileno())
            new.replace(self._path)

    def restore(self) -> int:
        """Puts back every damaged header and block of which the copy has the right content, and counts them."""
        kept, headers = self._read(), self._headers()
        pages = [
            (place, kept.headers[place:][:HEADER_BYTES], headers[place:][:HEADER_BYTES])
            for place in range(0, FIRST_BLOCK, HEADER_BYTES)
        ]
        # A header of the same checkpoint has kept its checksum, or else its content.
        if not all(
            blocks.is_intact(own, HEADER_BYTES)
            and (own[:CHECKSUM_BYTES] == found[:CHECKSUM_BYTES] or own[CHECKSUM_BYTES:] == found[CHECKSUM_BYTES:])
            for _, own, found in pages
        ):
            return 0
        right = {place: own for place, own, found in pages if own != found}
        right |= {block.place: block.content for block, _ in self._broken(kept)}
        for place, content in right.items():
            blocks.write(self.file, place, content)
        return len(right)

    def _headers(self) -> bytes:
        return blocks.read(self.file, 0, FIRST_BLOCK)

    def _read(self) -> _Checkpoint:
        try:
            return msgspec.msgpack.decode(self._path.read_bytes(), type=_Checkpoint)
        except (OSError, msgspec.MsgspecError):
            return _Checkpoint()

    def _changed(self, kept: _Checkpoint) -> Iterator[tuple[_Block, bytes]]:
        for block in kept.blocks:
            if (found := blocks.read(self.file, block.place, len(block.content))) != block.content:
                yield block, found

    def _broken(self, kept: _Checkpoint) -> Iterator[tuple[_Block, bytes]]:
        """The blocks whose checksum is wrong in the file, and right in the copy."""
        for block, found in self._changed(kept):
            size = len(block.content)
            if blocks.is_intact(block.content, size) and not blocks.is_intact(found, size):
                yield block, found
