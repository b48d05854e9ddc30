"""Reads the slot's log, and hands each table the changes that the snapshot sees and the ledger lacks."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import errors, sql

from rowcall.core import progress
from rowcall.core.wording import counted
from rowcall.ledger.postgres import Marker, Position
from rowcall.sources.postgres.changes import PartChanges, TableChanges
from rowcall.sources.postgres.clock import CommitClock
from rowcall.sources.postgres.connection import copy_out, is_disconnection
from rowcall.sources.postgres.continuity import OTHER_LOG, Gap
from rowcall.sources.postgres.pgoutput import Begin, LoggedColumn, LoggedLayout, Messages, RowRun, Truncate, decode
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.snapshot import Snapshot
from rowcall.sources.postgres.tuples import Tuples, decode_rows

_COPY_HEADER_BYTES, _ROW_HEADER_BYTES, _COPY_TRAILER_BYTES = 19, 6, 2
_TRANSIENT = (errors.QueryCanceled, errors.ObjectInUse, errors.LockNotAvailable, errors.InsufficientPrivilege)


def read_log(
    slot: Slot, start: Position, snapshot: Snapshot, tables: Collection[TableChanges], clock: CommitClock
) -> Position:
    """Returns the position that stands for the snapshot.

    Commits do not become visible in quite the order of the log. The position stops at the first that the
    snapshot does not see, and names those after it that it does. The two kinds never touch the same row.
    Raises Gap unless the log has the marker of `start`.
    """
    marker_xid, end = slot.write_marker()
    expected, marker = start.marker, None
    router = _Router(tables)
    first_unseen, ahead, is_wanted = None, set(), False
    time = unseen_time = 0
    with _unreadable_as_gap(), closing(_messages(slot, end, tables)) as messages:
        for event in decode(messages):
            if isinstance(event, RowRun):
                router.add(event, time if is_wanted else None)
            elif isinstance(event, Begin):
                if expected and event.commit_lsn >= expected.commit_lsn:
                    if _marker(event) != expected:
                        break
                    expected = None
                if event.xid == marker_xid:
                    marker = _marker(event)
                is_seen = event.commit_lsn < start.lsn or snapshot.sees(event.xid)
                is_wanted = is_seen and event.commit_lsn >= start.lsn and event.commit_lsn not in start.ahead
                if is_wanted:
                    time = clock.date(event.commit_time)
                if is_seen and first_unseen:
                    ahead.add(event.commit_lsn)
                elif not is_seen and not first_unseen:
                    first_unseen, unseen_time = event.commit_lsn, event.commit_time
            elif isinstance(event, LoggedLayout):
                router.set_layout(event)
            elif is_wanted:
                router.truncate(event, time)
        router.hand_over()
    if expected or not (marker and first_unseen):
        raise Gap(OTHER_LOG)
    clock.stop(unseen_time)
    return Position(first_unseen, frozenset(ahead), marker)


def _marker(begin: Begin) -> Marker:
    return Marker(begin.commit_lsn, begin.xid, begin.commit_time)


@contextmanager
def _unreadable_as_gap() -> Iterator[None]:
    """A slot never gets past what its server cannot decode, and the backlog would only grow."""
    try:
        yield
    except errors.UndefinedObject:
        raise Gap("the publication had been gone for a while") from None
    except errors.ConfigurationLimitExceeded:
        raise Gap("the backlog of changes was larger than the server's temp_file_limit") from None
    except psycopg.Error as error:
        if is_disconnection(error) or isinstance(error, _TRANSIENT):
            raise
        raise Gap(f"the server could not decode its log ({type(error).__name__})") from None


def _messages(slot: Slot, end: int, tables: Collection[TableChanges]) -> Generator[Messages, None, None]:
    peek = slot.peek(until=end, with_markers=True)
    statement = sql.SQL("copy (select data from {}) to stdout (format binary)").format(peek)
    header = _COPY_HEADER_BYTES
    sizes: list[int] = []
    with closing(copy_out(slot.connection, statement, sizes)) as blocks:
        for block in blocks:
            sizes[0] -= header
            if sizes[-1] == _COPY_TRAILER_BYTES:
                sizes.pop()
            lengths = pa.array(sizes, pa.int64())
            ends = pc.cumulative_sum(lengths, start=header)
            yield Messages.of(block, pc.add(pc.subtract(ends, lengths), _ROW_HEADER_BYTES), ends)
            header = 0
            sizes.clear()
            progress.say(f"Reading the log: {counted(sum(changes.count for changes in tables), 'change')}")


class _Router:
    """Sorts the log's rows by their tables, and keeps each table's in their order.

    Rows wait until their block ends, or until something happens that their table must see after them.
    """

    def __init__(self, tables: Collection[TableChanges]) -> None:
        self._owners = {oid: changes for changes in tables for oid in changes.table.parts}
        self._parts: dict[int, PartChanges] = {}
        self._widths: dict[int, int] = {}
        self._last_columns: dict[int, tuple[LoggedColumn, ...]] = {}
        """By a table's OID, and by that of each of its partitions."""
        self._block: Messages | None = None
        self._first = 0
        self._times: list[int | None] = []

    def add(self, run: RowRun, time: int | None) -> None:
        """Takes rows of the log, with the time of their commit. Rows that come without a time are left out."""
        if run.rows is not self._block or not self._times:
            self.hand_over()
            self._block, self._first = run.rows, run.first
        self._times += [time] * run.count

    def set_layout(self, layout: LoggedLayout) -> None:
        changes = self._owners.get(layout.oid)
        oids = {layout.oid, changes.table.oid if changes else layout.oid}
        if any(self._last_columns.get(oid, layout.columns) != layout.columns for oid in oids):
            self.hand_over()
        self._last_columns |= dict.fromkeys(oids, layout.columns)
        self._widths[layout.oid] = len(layout.columns)
        if changes:
            self._parts[layout.oid] = PartChanges(changes, layout)

    def truncate(self, truncate: Truncate, time: int) -> None:
        if tables := {self._owners[oid] for oid in truncate.oids if oid in self._owners}:
            self.hand_over()
            for changes in tables:
                changes.truncate(set(truncate.oids), time)

    def hand_over(self) -> None:
        """Gives the rows that wait to their tables."""
        if not (self._block and self._times):
            return
        times, self._times = pa.array(self._times, pa.int64()), []
        messages = self._block.slice(self._first, len(times)).filter(times.is_valid())
        for tuples in decode_rows(messages, self._widths):
            self._route(tuples, times.drop_null().take(tuples.messages))

    def _route(self, tuples: Tuples, times: pa.Array) -> None:
        """Partitions may order their columns differently. Those that do not go together."""
        oids = tuples.oids.dictionary_encode()
        parts = [self._parts.get(oid) for oid in oids.dictionary.to_pylist()]
        tables = pa.array([part.changes.table.oid if part else None for part in parts], pa.int64()).take(oids.indices)
        order = pc.sort_indices(tables)[: len(tables) - tables.null_count]
        firsts: dict[object, int] = {}
        alike = [firsts.setdefault(part and (part.changes, part.layout.columns), at) for at, part in enumerate(parts)]
        runs, start = pc.run_end_encode(pa.array(alike).take(oids.indices).take(order)), 0
        for first, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            if part := parts[first]:
                part.changes.add(part, tuples, order[start:end], times)
            start = end
