"""Reads the slot's log, and hands each table the changes that the snapshot sees and the ledger lacks."""

import struct
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager

import psycopg
from psycopg import errors, sql

from rowcall.core import progress
from rowcall.core.wording import counted
from rowcall.ledger.postgres import Marker, Position
from rowcall.sources.postgres.changes import PartChanges, TableChanges
from rowcall.sources.postgres.clock import CommitClock
from rowcall.sources.postgres.connection import copy_out, is_disconnection
from rowcall.sources.postgres.continuity import OTHER_LOG, Gap
from rowcall.sources.postgres.pgoutput import Begin, Layout, Truncate, decode
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.snapshot import Snapshot

_COPY_HEADER_BYTES, _COPY_TRAILER_BYTES = 19, 2
_TRANSIENT = (errors.QueryCanceled, errors.ObjectInUse, errors.LockNotAvailable, errors.InsufficientPrivilege)
_field_size = struct.Struct("!2xI").unpack_from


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
    owners = {oid: changes for changes in tables for oid in changes.table.parts}
    parts: dict[int, PartChanges] = {}
    first_unseen, ahead, is_wanted = None, set(), False
    time = unseen_time = 0
    with _unreadable_as_gap(), closing(_messages(slot, end, tables)) as messages:
        for event in decode(messages):
            if type(event) is tuple:
                oid, growth, old, new, is_partial = event
                if is_wanted and (part := parts.get(oid)):
                    part.changes.add(part, old, new, is_partial, time)
                    part.changes.growth[oid] += growth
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
            elif isinstance(event, Layout) and event.oid in owners:
                parts[event.oid] = PartChanges(owners[event.oid], event)
            elif isinstance(event, Truncate) and is_wanted:
                for changes in {owners[oid] for oid in event.oids if oid in owners}:
                    changes.truncate(set(event.oids), time)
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


def _messages(slot: Slot, end: int, tables: Collection[TableChanges]) -> Generator[bytes, None, None]:
    """After each block the tables put their rows away, which bounds memory even within one transaction."""
    peek = slot.peek(until=end, with_markers=True)
    statement = sql.SQL("copy (select data from {}) to stdout (format binary)").format(peek)
    at = _COPY_HEADER_BYTES
    with closing(copy_out(slot.connection, statement)) as blocks:
        for block in map(bytes, blocks):
            last = len(block) - _COPY_TRAILER_BYTES
            while at < last:
                start = at + 6
                at = start + _field_size(block, at)[0]
                yield block[start:at]
            at = 0
            for changes in tables:
                changes.flush()
            progress.say(f"Reading the log: {counted(sum(changes.count for changes in tables), 'change')}")
