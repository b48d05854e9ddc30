"""One Delta table. A commit takes the version after the one that was read, or fails. That orders all workers."""

import json
import re
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from rowcall.config.files import DELTA_LOG
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError, TransientError
from rowcall.lakehouse.export import Export
from rowcall.lakehouse.parts import Part
from rowcall.lakehouse.stores import WritableStore
from rowcall.sources.files.stores.interface import REQUESTS_AT_ONCE

_PROPERTIES = {"delta.deletedFileRetentionDuration": "interval 1 days", "delta.logRetentionDuration": "interval 2 days"}
_NO_ZONE = "timestampNtz"
_HARMLESS_FEATURES = {_NO_ZONE, "appendOnly", "invariants"}
_AFTER_A_COMMIT = PostCommitHookProperties(cleanup_expired_logs=False)  # That would list the whole log each time.
_OF_A_VERSION = re.compile(rf"{DELTA_LOG}/(\d{{20}})\.")
_OF_THE_STORE = re.compile(r"error sending request|Error performing|timed out|Server returned", re.IGNORECASE)


class Conflict(TransientError):
    """Another worker has committed to the table since it was read."""


class NotOurs(RowcallError):
    pass


class Unreadable(RowcallError):
    pass


class DeltaFolder:
    def __init__(self, store: WritableStore, location: str, owner: str) -> None:
        """`owner` is the id of the warehouse's ledger. Each commit carries it."""
        self._store, self.location, self._app = store, location, f"rowcall-{owner}"
        self._commit = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(self._app, 0)])
        self._table: DeltaTable | None = None
        self._sizes: dict[str, int] = {}
        """Of the files of the version that was read."""
        self._damaged: set[str] = set()
        self._committed = 0
        self.is_empty = False

    def open(self, *, check: bool = False) -> None:
        """With `check`, it also looks whether each file is there."""
        self._read()
        if not self._table:
            stored = self._list()
            self._read()  # What is listed may be the first files of another worker, which has now committed them.
            if not self._table:
                self._require_empty(stored)
                self.is_empty = not stored
        elif check:
            stored = self._list()
            self._damaged = {name for name, size in self._sizes.items() if stored.get(name) != size}

    @property
    def next_version(self) -> int:
        return self._table.version() + 1 if self._table else 0

    @property
    def files(self) -> str | None:
        """A hash of its columns, and of its files that are there."""
        return _files_digest(self._table.schema(), self._sizes.keys() - self._damaged) if self._table else None

    def parts_under(self, schema: pa.Schema, *, may_add_columns: bool) -> list[Part]:
        """The files that can stay, if the table gets these columns."""
        old, new = self._table.schema().fields if self._table else [], Schema.from_arrow(schema).fields
        if not old or old != (new[: len(old)] if may_add_columns else new):
            return []
        return [part for name in self._sizes.keys() - self._damaged if (part := Part.named(name))]

    def commit(self, export: Export, written: Sequence[Part]) -> str:
        """Uploads the new files, and makes the table what was exported. Gives its `files`."""
        names, schema = [part.name for part in written], Schema.from_arrow(export.schema)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda name: self._store.put(name, export.folder / name), names))
        added, self._committed = [_add_action(part, export.folder) for part in written], self.next_version
        try:
            with self._errors():
                self._write_log(schema, added, {part.name for part in export.kept})
        except RowcallError:
            self._read()
            if self.next_version <= self._committed:
                raise
            # Its version is taken: by another worker, or by this very commit, whose answer was lost.
            self._store.delete([name for name in names if name not in self._sizes])
            raise Conflict(f"Another run has written to {self.location} meanwhile.") from None
        return _files_digest(schema, [*names, *(part.name for part in export.kept)])

    def purge(self) -> None:
        """After a `commit`: deletes all that only earlier versions need, with their log.

        A worker that read the warehouse before that commit can no longer make its own. One that read it later keeps its
        files.
        """
        committed = self._committed
        self._read()
        if not self._table:
            raise Conflict(f"{self.location} was deleted while it was written.")
        with self._errors():
            self._table.create_checkpoint()
        old = []
        for path in sorted(self._list().keys() - self._sizes.keys()):
            if path.startswith(f"{DELTA_LOG}/"):
                is_old = (match := _OF_A_VERSION.match(path)) and int(match[1]) < self._table.version()
            else:
                is_old = not (part := Part.named(path)) or part.version <= committed
            old += [path] if is_old else []
        self._store.delete(old)

    def vacuum(self) -> None:
        """Deletes the files, and the log, that are older than the table's properties say."""
        self._read()
        if self._table:
            with self._errors(), suppress(CommitFailedError):
                self._table.vacuum(dry_run=False, full=True, post_commithook_properties=_AFTER_A_COMMIT)
                self._table.cleanup_metadata()

    def drop(self) -> None:
        """The log goes last, since it says whose table this is."""
        try:
            self.open()
        except Unreadable:
            if any(not path.startswith(f"{DELTA_LOG}/") for path in self._list()):  # No drop that was cut off.
                raise
        except NotOurs:
            return
        stored = sorted(self._list(), reverse=True)
        log = [path for path in stored if path.startswith(f"{DELTA_LOG}/")]
        self._store.delete([path for path in stored if not path.startswith(f"{DELTA_LOG}/")])
        self._store.delete(log)

    def _write_log(self, schema: Schema, added: list[AddAction], kept: set[str]) -> None:
        options: dict[str, Any] = {"commit_properties": self._commit, "post_commithook_properties": _AFTER_A_COMMIT}
        if not (table := self._table):
            address, storage = self._store.for_deltalake()
            create_table_with_add_actions(
                address, schema, added, configuration=_PROPERTIES, storage_options=storage, **options
            )
            return
        # A commit does not do this by itself, and would leave a table that nothing can open.
        if "timestamp_ntz" in schema.to_json() and _NO_ZONE not in (table.protocol().reader_features or ()):
            table.alter.add_feature(TableFeatures.TimestampWithoutTimezone, True, **options)
        if kept and (fields := schema.fields[len(table.schema().fields) :]):
            table.alter.add_columns(fields, **options)
        self._committed = table.version() + 1
        removed = [RemoveAction(name, True, _now(), size, {}) for name, size in self._sizes.items() if name not in kept]
        if kept:
            table.create_write_transaction([*added, *removed], "append", schema, **options)
        else:
            table.create_write_transaction([*added], "overwrite", schema, **options)

    def _read(self) -> None:
        address, storage = self._store.for_deltalake()
        self._table, self._sizes = None, {}
        with self._errors(is_reading=True), suppress(TableNotFoundError):
            table = DeltaTable(address, storage_options=storage)
            if table.transaction_version(self._app) is None:
                raise NotOurs(
                    f"{self.location} is a Delta table that this warehouse did not write, so it stays as it is. "
                    "Delete it, or give the lakehouse another url."
                )
            protocol = table.protocol()
            if protocol.min_writer_version not in (2, 7) or {*(protocol.writer_features or ())} - _HARMLESS_FEATURES:
                raise RowcallError(
                    f"Another program has switched on table features of {self.location}. Delete that folder, and the "
                    "next run rewrites it. Give others only the right to read."
                )
            files = pa.table(table.get_add_actions()).select(["path", "size_bytes"]).to_pylist()
            self._sizes = {unquote(file["path"]): file["size_bytes"] for file in files}
            self._table = table

    def _list(self) -> dict[str, int]:
        return {file.path: file.size for file in self._store.list() if file.path and not file.path.endswith("/")}

    def _require_empty(self, stored: Collection[str]) -> None:
        """A kill may have left first files, or a commit under its temporary name. A deleted log has left later ones."""
        if any(not Part.named(path) and not re.fullmatch(rf"{DELTA_LOG}/0+\.json#\d+", path) for path in stored):
            raise NotOurs(
                f"{self.location} holds files that Rowcall did not write, so it stays as it is. Delete them, or give "
                "the lakehouse another url."
            )
        self._store.delete([path for path in stored if (part := Part.named(path)) and part.version])

    @contextmanager
    def _errors(self, *, is_reading: bool = False) -> Iterator[None]:
        """The library's text is for the terminal alone, less the query of each address, which may be a signature."""
        try:
            yield
        except (DeltaError, OSError) as error:
            said, kind = re.sub(r"\?\S+", "", str(error)), RowcallError
            if _OF_THE_STORE.search(said):
                kind, what = TransientError, f"A request for {self.location} failed. Check the network and permissions."
            elif is_reading and isinstance(error, DeltaError):
                kind = Unreadable
                what = f"The log of {self.location} cannot be read. Delete that folder: a run then rewrites it."
            else:
                what = f"The Delta table {self.location} cannot be written ({type(error).__name__})."
            raise kind(what, f"{what} ({said})") from None


def _add_action(part: Part, staged: Path) -> AddAction:
    """Its statistics hold no value: the log is never rewritten, and a row may have to be erased."""
    stats = json.dumps({"numRecords": part.checksum.rows})
    return AddAction(part.name, (staged / part.name).stat().st_size, {}, _now(), True, stats)


def _files_digest(schema: Schema, names: Collection[str]) -> str:
    return digest(schema.to_json(), sorted(names))


def _now() -> int:
    return time.time_ns() // 1_000_000
