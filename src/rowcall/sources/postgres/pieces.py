"""Reads a large new table in pieces, each a range of its pages, so that an interrupted first sync can go on.

Under a later snapshot, a row that was not written since lies where it did. The log names every other, and those are
looked up. A table that the log does not follow goes on only if the pages that were read are as they were.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rowcall.ledger.postgres import SyncedTable
from rowcall.sources.postgres.catalog import SourceTable
from rowcall.sources.postgres.commit import TableUpdate
from rowcall.sources.postgres.reading import entry_of, read_rows, why_read
from rowcall.sources.postgres.snapshot import PartSize, Snapshot

SMALLEST_PIECE = 16 << 20
"""In bytes on the server. A table of up to two is read whole."""
_LARGEST_PIECE = 256 << 20
_PIECES = 8


def is_large(table: SourceTable, sizes: Sequence[PartSize]) -> bool:
    return table.has_pages and sum(size.bytes for size in sizes) > 2 * SMALLEST_PIECE


def can_go_on(table: SourceTable, known: SyncedTable, snapshot: Snapshot) -> bool:
    is_in_place = known.outline and (known.outline.files, known.parts) == (table.files, table.parts)
    if not (is_in_place and table.has_pages) or why_read(table, known, snapshot):
        return False
    return table.is_logged or snapshot.fingerprint(table, _pages(0, known.pages_read)) == known.fingerprint


def read_pieces(
    source: str, snapshot: Snapshot, table: SourceTable, known: SyncedTable, sizes: Sequence[PartSize]
) -> Iterator[tuple[TableUpdate, SyncedTable]]:
    """Each piece after those of `known`, with the entry that counts it in. The last one's has no `pages_read`."""
    total, start, rows = sum(size.bytes for size in sizes), known.pages_read, 0
    piece = min(max(total // _PIECES, SMALLEST_PIECE), _LARGEST_PIECE)
    may_have_rows, fingerprint = bool(start and table.is_logged), known.fingerprint
    while start is not None:
        left = [size for size in sizes if size.pages > start]
        page_bytes = sum(size.bytes / size.pages for size in left)
        end: int | None = start + max(1, int(piece / max(page_bytes, 1)))
        end = end if end and any(size.pages > end for size in left) else None
        done = 1 - sum(size.bytes * (1 - start / size.pages) for size in left) / max(total, 1)
        where = _pages(start, end)
        if not table.is_logged:
            fingerprint = _added(fingerprint, snapshot.fingerprint(table, where))
        change = read_rows(source, snapshot, table.with_text(known.text_columns), where, (done, rows))
        rows += change.rows.row_count
        entry = replace(entry_of(table, known.text_columns, fingerprint), open_writers=known.open_writers)
        change = change if may_have_rows else replace(change, key=())
        yield TableUpdate(change, change.rows.row_count, mask=table.mask, is_piece=True), replace(entry, pages_read=end)
        start = end


def _pages(start: int, end: int | None) -> str:
    return f"ctid >= '({start},0)'" + ("" if end is None else f" and ctid < '({end},0)'")


def _added(one: str | None, other: str) -> str:
    """The fingerprint of the rows of both."""
    parts = [each.split(":") for each in (one, other) if each and not each.startswith("0:")]
    return ":".join(str(sum(map(int, numbers))) for numbers in zip(*parts, strict=True)) if parts else other
