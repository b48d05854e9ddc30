"""Keeps what is slow to work out from one report to the next. It holds names and counts, and no row."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from msgspec import DecodeError, convert, json

from rowcall import __version__
from rowcall.core.digest import digest

T = TypeVar("T")


@dataclass
class Memo:
    file: Path
    _stored: dict[str, Any] = field(default_factory=dict)
    _used: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, file: Path) -> "Memo":
        with suppress(OSError, DecodeError):
            return cls(file, json.decode(file.read_bytes(), type=dict[str, Any]))
        return cls(file)

    def get(self, inputs: object, kind: type[T], compute: Callable[[], T | None]) -> T | None:
        """`inputs` are all that the result depends on. None is not kept, so it is tried again."""
        key = digest(__version__, inputs)
        if (found := convert(self._stored[key], kind) if key in self._stored else compute()) is not None:
            self._used[key] = found
        return found

    def save(self) -> None:
        """Keeps only what this report has used."""
        self.file.write_bytes(json.encode(self._used))
