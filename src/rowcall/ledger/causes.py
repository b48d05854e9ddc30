"""What has come into raw tables since a moment."""

from collections.abc import Collection
from datetime import datetime

from rowcall.ledger.postgres import lsn_text
from rowcall.ledger.tables import read_tables
from rowcall.warehouse.interface import Sql

_MOST_FILES = 100


def arrivals_since(db: Sql, tables: Collection[str], since: datetime | None) -> dict[str, object]:
    """Those of `tables` that changed, the last files that they got, and their sources' positions in the log."""
    since = since or datetime(1970, 1, 1)
    changed = {t: s.source for t, s in read_tables(db).items() if str(t) in tables and (s.changed_at or since) > since}
    if not changed:
        return {}
    owners = {(source, table.name) for table, source in changed.items()}
    rows = db.landing.rows(
        "select source, table_name, file, recorded_at, null from rowcall.files where status = 'loaded'"
        " and recorded_at > ? union all select source, null, null, null, lsn from rowcall.postgres_positions"
        " order by 4 desc, 3",
        [since],
    )
    files = [f"{source}: {file}" for source, table, file, _, _ in rows if (source, table) in owners]
    positions = [(source, lsn) for source, *_, lsn in rows if lsn is not None]
    return {
        "tables": sorted(map(str, changed)),
        "files": files[:_MOST_FILES],
        "file_count": len(files),
        "positions": {name: lsn_text(lsn) for name, lsn in positions if name in changed.values()},
    }
