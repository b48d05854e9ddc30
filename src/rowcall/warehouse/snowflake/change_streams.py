"""Lets Snowflake say what dbt has changed in a table that it changes in place, so that the table need not be read.

A stream is set on the working copy before dbt runs. A checksum is a sum, so the stream's rows bring it up to date.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import json

from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER, quoted
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.interface import LedgerHooks, Sql, WarehouseError
from rowcall.warehouse.row_digest import Summary

_SUMS = "digest_sums:{}"
"""In the ledger: a table's row count and its sum of digests, for each of its last two checksums."""
IS_INSERTED = "metadata$action = 'INSERT'"


@dataclass(frozen=True)
class RowChanges:
    """What has led a table from one checksum to another."""

    stream: str
    columns: Columns
    inserted: int
    deleted: int
    guides: tuple[str, ...]
    """Columns by which Snowflake can skip the partitions that no changed row is in. No changed row has NULL there."""


@dataclass
class ChangeStreams:
    _db: Sql
    _ledger: LedgerHooks
    _send: Callable[[str], object]
    """Runs a statement that no reader sees the effect of."""
    _tracked: dict[str, tuple[str | None, Collection[str]]] = field(default_factory=dict)
    """By a table's name in SQL: the checksum that it had, and its key."""
    _streams: dict[str, str] = field(default_factory=dict)
    found: dict[tuple[str, str], RowChanges] = field(default_factory=dict)
    """By the checksums before and after."""

    def track(self, table: str, checksum: str | None, key: Collection[str]) -> None:
        self._tracked[table] = checksum, key
        if checksum in self._sums(table):
            stream = f"{LEDGER}.changes_{digest(table)}"
            with suppress(WarehouseError):  # Then the table is read.
                self._send(f"create or replace stream {stream} on table {table}")
                self._streams[table] = stream

    def written_rows(self, table: str) -> str | None:
        stream = self._streams.get(table)
        return stream and f"(select * from {stream} where {IS_INSERTED}) as written"

    def summary(self, table: str, columns: Columns) -> Summary | None:
        """None if no stream can tell, as when dbt has replaced the table or changed its columns."""
        if not (stream := self._streams.get(table)):
            return None
        checksum, key = self._tracked[table]
        before = Summary(columns, *self._sums(table).get(checksum or "", (0, 0)))
        if before.checksum != checksum:
            return None
        times = [name for name, kind in columns.items() if kind.startswith(("DATE", "TIMESTAMP"))][:1]
        guides, row = [name for name in columns if name.lower() in key or name in times], self._db.row_digest(columns)
        select = [
            f"count(case when {IS_INSERTED} then 1 end)",
            f"sum(case when {IS_INSERTED} then {row} else -{row} end)",
            "count(*)",
            *(f"count({quoted(name)})" for name in guides),
        ]
        try:  # Snowflake takes the table's count from its metadata.
            query = (
                f"select * from (select count(*) from {table}) as stored, (select {', '.join(select)} from {stream})"
            )
            [(count, inserted, total, changed, *filled)] = self._db.rows(f"{query} as changes")
        except WarehouseError:
            return None
        after = Summary(columns, before.count + 2 * inserted - changed, before.total + int(total or 0))
        if after.count != count:
            return None
        usable = tuple(name for name, values in zip(guides, filled, strict=True) if values == changed)
        self.found[before.checksum, after.checksum] = RowChanges(stream, columns, inserted, changed - inserted, usable)
        return after

    def note(self, table: str, summary: Summary) -> None:
        """Remembers the sums behind a tracked table's checksum, and those behind the one that it may go back to."""
        if table in self._tracked:
            kept = {
                checksum: sums for checksum, sums in self._sums(table).items() if checksum == self._tracked[table][0]
            }
            sums = {checksum: [*map(str, each)] for checksum, each in kept.items()}
            sums[summary.checksum] = [str(summary.count), str(summary.total)]
            self._ledger.set_state(self._db, _SUMS.format(table), json.encode(sums).decode())

    def consume(self, changes: RowChanges) -> None:
        """A statement that writes moves a stream on, so it tells nothing more."""
        self.found = {checksums: each for checksums, each in self.found.items() if each.stream != changes.stream}
        self._tracked |= {table: (None, ()) for table, stream in self._streams.items() if stream == changes.stream}

    def close(self) -> None:
        """A stream that nobody reads makes Snowflake keep its table's history for longer."""
        while self._streams:
            with suppress(RowcallError):
                self._send(f"drop stream if exists {self._streams.popitem()[1]}")

    def _sums(self, table: str) -> Mapping[str, tuple[int, int]]:
        stored = json.decode(self._ledger.get_state(self._db, _SUMS.format(table)) or "{}")
        return {checksum: (int(count), int(total)) for checksum, (count, total) in stored.items()}
