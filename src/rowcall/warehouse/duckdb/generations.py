"""The files behind the readers' file, which is a link to the latest of them.

A file that somebody has open is never changed. The next publication goes into another, and the link then moves in one
step. DuckDB follows the link when it connects, so each file has a log and a lock of its own, and a process that holds
one gets another with its next connection.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import msgspec

from rowcall.warehouse.duckdb.file_locks import holder
from rowcall.warehouse.duckdb.files import file_state, wal_of


class _Manifest(msgspec.Struct):
    state: str
    contents: dict[str, str]


@dataclass(frozen=True)
class Generation:
    file: Path

    @property
    def _manifest(self) -> Path:
        return self.file.with_name("contents.json")

    def contents(self) -> dict[str, str] | None:
        """What `seal` was told. None if that did not happen, or anything has written to the file since."""
        with suppress(OSError, msgspec.MsgspecError):
            manifest = msgspec.json.decode(self._manifest.read_bytes(), type=_Manifest)
            if manifest.state == file_state(self.file) and not wal_of(self.file).exists():
                return manifest.contents
        return None

    def seal(self, contents: dict[str, str]) -> None:
        self._manifest.write_bytes(msgspec.json.encode(_Manifest(file_state(self.file), contents)))

    def unseal(self) -> None:
        self._manifest.unlink(missing_ok=True)

    def holder(self) -> str | None:
        with suppress(OSError), self.file.open("rb") as file:
            return holder(file)
        return None

    def delete(self) -> None:
        shutil.rmtree(self.file.parent, ignore_errors=True)


class Generations:
    """Use it under the warehouse's write lock."""

    def __init__(self, warehouse: Path) -> None:
        self.warehouse = warehouse
        self.link = warehouse.with_name(f"{warehouse.stem}-published.duckdb")
        self.folder = warehouse.with_name(f".{warehouse.name}.published")

    def is_name_taken(self) -> bool:
        """Whether the link's name is that of a file which was there first, and so may be somebody's own."""
        return self.link.exists() and not self.folder.is_dir()

    def all(self) -> list[Generation]:
        """The last to be written comes first."""
        folders = sorted(self.folder.glob("*/"), key=lambda folder: -folder.stat().st_mtime_ns)
        return [Generation(folder / self.link.name) for folder in folders]

    def current(self) -> Generation | None:
        target = self.link.parent / self.link.readlink() if self.link.is_symlink() else None
        return Generation(target) if target and target.parent.parent == self.folder else None

    def spare(self) -> Generation | None:
        """One that is as Rowcall left it, and that nobody has open."""
        others = (each for each in self.all() if each != self.current())
        return next((each for each in others if each.contents() is not None and not each.holder()), None)

    def new(self) -> Generation:
        """Its file is not made yet."""
        folder = self.folder / uuid4().hex[:12]
        folder.mkdir(parents=True)
        (self.folder / ".gitignore").write_text("*\n", encoding="ascii")
        return Generation(folder / self.link.name)

    def copy(self, generation: Generation) -> Generation:
        copy = self.new()
        shutil.copy(generation.file, copy.file)
        with copy.file.open("rb") as file:
            os.fsync(file.fileno())
        copy.seal(generation.contents() or {})
        return copy

    def switch_to(self, generation: Generation) -> None:
        new = generation.file.with_name("link")
        new.unlink(missing_ok=True)
        new.symlink_to(generation.file.relative_to(self.link.parent))
        new.replace(self.link)

    def tidy(self) -> None:
        """Leaves the current one, a spare, and those that are open: DuckDB may need their folders to spill to."""
        needed = (self.current(), self.spare())
        for generation in self.all():
            if generation not in needed and not generation.holder():
                generation.delete()
