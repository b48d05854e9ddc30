"""Reads the slot's log, and hands each table the changes that the snapshot sees and the ledger lacks."""

import struct
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager

from psycopg import sql
from psycopg.errors import UndefinedObject

from rowcall import progress
from rowcall.ledger.postgres import Position
from rowcall.postgres.changes import PartChanges, TableChanges
from rowcall.postgres.connection import copy_out
from rowcall.postgres.pgoutput import Begin, Layout, Truncate, decode
from rowcall.postgres.slot import Slot
from rowcall.postgres.snapshot import Snapshot, StartOver
from rowcall.wording import counted

_COPY_HEADER_BYTES, _COPY_TRAILER_BYTES = 19, 2
_field_size = struct.Struct("!2xI").unpack_from


def read_log(slot: Slot, start: Position, snapshot: Snapshot, tables: Collection[TableChanges]) -> Position:
    """Returns the position that stands for the snapshot.

    Commits do not become visible in quite the order of the log. The position stops at the first that the
    snapshot does not see, and names those after it that it does. The two kinds never touch the same row.
    """
    end = slot.flushed_end()
    if end <= start.lsn:
        return start
    owners = {oid: changes for changes in tables for oid in changes.table.parts}
    parts: dict[int, PartChanges] = {}
    first_unseen, ahead, is_wanted = None, set(), False
    with _published(slot), closing(_messages(slot, end, tables)) as messages:
        for event in decode(messages):
            if type(event) is tuple:
                oid, growth, old, new, is_partial = event
                if is_wanted and (part := parts.get(oid)):
                    part.changes.add(part, old, new, is_partial)
                    part.changes.growth[oid] += growth
            elif isinstance(event, Begin):
                is_seen = event.commit_lsn < start.lsn or snapshot.sees(event.xid)
                is_wanted = is_seen and event.commit_lsn >= start.lsn and event.commit_lsn not in start.ahead
                if is_seen and first_unseen:
                    ahead.add(event.commit_lsn)
                elif not is_seen and not first_unseen:
                    first_unseen = event.commit_lsn
            elif isinstance(event, Layout) and event.oid in owners:
                parts[event.oid] = PartChanges(owners[event.oid], event)
            elif isinstance(event, Truncate) and is_wanted:
                for changes in {owners[oid] for oid in event.oids if oid in owners}:
                    changes.truncate(set(event.oids))
    return Position(first_unseen or end, frozenset(ahead))


@contextmanager
def _published(slot: Slot) -> Iterator[None]:
    """A slot can never get past a change that was made while its publication did not exist."""
    try:
        yield
    except UndefinedObject:
        slot.drop()
        raise StartOver("Somebody keeps dropping the publication.") from None


def _messages(slot: Slot, end: int, tables: Collection[TableChanges]) -> Generator[bytes, None, None]:
    """After each block the tables put their rows away, which bounds memory even within one transaction."""
    statement = sql.SQL("copy (select data from {}) to stdout (format binary)").format(slot.peek(until=end))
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
