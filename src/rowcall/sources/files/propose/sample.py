"""Reads a table's files with nothing declared, to learn what they hold and how they are written."""

import codecs
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

from rowcall.config.files import FileFormat, FileTable
from rowcall.core import progress
from rowcall.core.column_types import ColumnType, widen
from rowcall.sources.files.column_names import ColumnNames
from rowcall.sources.files.formats.block import Reading, Refused
from rowcall.sources.files.formats.file_names import compression_of, format_of, unpacked_name
from rowcall.sources.files.formats.streams import Content
from rowcall.sources.files.read import ReadFile, TableReader
from rowcall.sources.files.stores.interface import FileUnreadable, Store, StoredFile
from rowcall.warehouse.spool import Spool

_MOST_FILES = 500
_MOST_BYTES = 512 << 20
_OF_THE_WRITER = ("quote", "escape")
"""One file that needs these shows it for all. Any other setting would take rows from a file that does not need it."""
_MAGIC = {b"BZh": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}
_LOOKED_AT_BYTES = 1 << 16
_FILES_TRIED = 5


@dataclass
class Sample:
    settings: dict[str, Any]
    """Those under which the files were read."""
    reasons: dict[str, str] = field(default_factory=dict)
    """For each setting that a file called for, why."""
    rows: Spool = field(default_factory=Spool)
    columns: dict[str, ColumnType] = field(default_factory=dict)
    headers: list[frozenset[str]] = field(default_factory=list)
    """The columns of each file that was read."""
    formats: set[FileFormat | None] = field(default_factory=set)
    numbered: dict[str, str] = field(default_factory=dict)
    """As in `ColumnNames`."""
    left_out: dict[str, None] = field(default_factory=dict)
    """The sheets or lists of its files that were not read."""
    problems: list[str] = field(default_factory=list)
    needs: list[dict[str, Any]] = field(default_factory=list)
    """For each file with rows, the further settings that it was read with."""

    @property
    def is_json(self) -> bool:
        return self.formats <= {"json", "jsonl"}

    @property
    def shared_columns(self) -> frozenset[str]:
        return frozenset.intersection(*self.headers) if self.headers else frozenset()


def read_sample(store: Store, settings: Mapping[str, Any], files: Sequence[StoredFile]) -> Sample:
    """All the files, or as many as the limits allow, under the settings that they all agree with."""
    sample = _read_all(store, settings, _spread(files), may_add=None)
    wanted = {name: value for needs in sample.needs for name, value in needs.items()}
    agreed = {
        name: value
        for name, value in wanted.items()
        if name in _OF_THE_WRITER or all(needs.get(name) == value for needs in sample.needs)
    }
    reasons = {name: reason for name, reason in sample.reasons.items() if name in agreed}
    if any(needs != agreed for needs in sample.needs):
        sample.rows.close()
        # Once columns are declared, a header is found in any line.
        sample = _read_all(store, {**settings, **agreed}, _spread(files), may_add={"header_line"})
    sample.settings, sample.reasons = {**settings, **agreed}, reasons
    return sample


def _spread(files: Sequence[StoredFile]) -> list[StoredFile]:
    """From the first to the last."""
    step = max(len(files) / _MOST_FILES, sum(file.size for file in files) / _MOST_BYTES, 1)
    chosen, size = [], 0
    for index in dict.fromkeys([len(files) - 1, *(int(n * step) for n in range(int(len(files) / step)))]):
        if size <= _MOST_BYTES:
            chosen.append(files[index])
            size += files[index].size
    return chosen


def _read_all(
    store: Store, settings: Mapping[str, Any], files: Sequence[StoredFile], may_add: set[str] | None
) -> Sample:
    sample = Sample(dict(settings))
    for file in files:
        progress.say(f"Reading {file.path}")
        try:
            with store.fetch(file) as stream:
                read = _read(stream, file, sample, may_add)
        except FileUnreadable as error:
            sample.problems.append(str(error))
            continue
        if not read.refusal and read.columns:
            sample.headers.append(frozenset(read.columns))
            sample.formats.add(read.format)
            sample.left_out |= dict.fromkeys(read.left_out)
            sample.columns |= {name: widen(sample.columns.get(name, kind), kind) for name, kind in read.columns.items()}
            sample.rows.take(read.rows)
        read.close()
    return sample


def _read(stream: IO[bytes], file: StoredFile, sample: Sample, may_add: set[str] | None) -> ReadFile:
    """Follows each refusal that names a likely setting, or only those that it `may_add`."""
    needs: dict[str, Any] = {}

    def read_with(**more: Any) -> ReadFile:
        reader = TableReader(FileTable.model_validate(sample.settings | needs | more), list(sample.columns))
        stream.seek(0)
        read = reader.read(stream, file)
        sample.numbered = reader.names.numbered | sample.numbered if not read.refusal else sample.numbered
        return read

    read = read_with()
    while read.doubt and (new := {n: v for n, v in read.doubt.settings.items() if n not in sample.settings | needs}):
        if may_add is not None and not may_add.issuperset(new):
            break
        sample.reasons = dict.fromkeys(new, f"{file.path}: {read.doubt.cause}") | sample.reasons
        needs |= new
        read.close()
        read = read_with()
    if read.refusal:
        sample.problems.append(f"{file.path} will be refused: {read.refusal}")
        if read.first_bad and not read.doubt:  # Its good rows still show what the table holds.
            read.close()
            read = read_with(max_bad_rows=1)
    if read.rows.row_count:
        sample.needs.append(needs)
    return read


def shows_utf8(store: Store, files: Sequence[StoredFile]) -> bool:
    """Whether one of the first files has letters beyond ASCII that are valid UTF-8, as no other encoding's are."""
    table = FileTable(files="*")
    for file in files[:_FILES_TRIED]:
        with suppress(Refused, FileUnreadable, UnicodeError), store.fetch(file) as stream:
            start = next(
                Content(stream, compression_of(file.path), Reading(table, ColumnNames(table), file.size)).chunks(), b""
            )
            if not codecs.getincrementaldecoder("utf-8")().decode(start).isascii():
                return True
    return False


def is_unnamed(path: str) -> bool:
    """It has no suffix that tells a format: none, `.log`, or a number or an id in place of one."""
    name = unpacked_name(path).rpartition("/")[2]
    return not format_of(path) and (
        "." not in name or bool(re.fullmatch(r"\d+|log|(?=.*\d)[\w-]{6,}", name.rpartition(".")[2]))
    )


def propose_format(store: Store, files: list[StoredFile]) -> dict[str, str] | None:
    """Guesses format and compression by the first file with content, as no load does. None if it holds no table."""
    for file in islice((file for file in files if file.size), _FILES_TRIED):
        with store.fetch(file) as stream:
            start = stream.read(_LOOKED_AT_BYTES)
            packed = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
            settings = {"compression": packed} if packed and not compression_of(file.path) else {}
            if packed == "zip":
                return {"format": "excel"} if b"[Content_Types].xml" in start or b"xl/" in start else settings
            table = FileTable.model_validate({"files": "*"} | settings)
            stream.seek(0)
            content = Content(
                stream, table.compression or compression_of(file.path), Reading(table, ColumnNames(table), file.size)
            )
            try:
                start = next(content.chunks(), b"")[:_LOOKED_AT_BYTES]
            except Refused:
                return None
        if start.strip():
            kind = _format_of(start)
            return {"format": kind} | settings if kind else None
    return None


def _format_of(start: bytes) -> str | None:
    if start.startswith(b"PAR1"):
        return "parquet"
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if text.startswith((b"{", b"[")):
        return "json"
    lines = list(islice((line for line in io.BytesIO(text) if not line.startswith(b"#")), 3))
    has_fields = lines and any(all(delimiter in line for line in lines if line.strip()) for delimiter in b",;\t|")
    return "csv" if has_fields and b"\0" not in text else None
