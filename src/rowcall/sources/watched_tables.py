"""Knows a table that another program writes by what it holds, so that an update in place is noticed too."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from rowcall.core.digest import digest
from rowcall.core.relation import Relation
from rowcall.ledger.checksums import ChecksumKind, RecordedChecksum, read_checksums
from rowcall.ledger.observations import read_freshness_rules
from rowcall.warehouse.interface import CatalogEntry, Session, WarehouseError

_MISSING = "missing"


def take_checksums(
    db: Session, kind: ChecksumKind, tables: Mapping[str, Relation | None]
) -> dict[str, RecordedChecksum]:
    """`tables` are by the SQL that reads each. One that cannot be read has no checksum. It writes nothing.

    A table is read only if the warehouse cannot tell that nobody has written to it since the ledger's checksum.
    One that is costly to read then counts as changed.
    """
    if not tables:
        return {}
    known, named = read_checksums(db, kind), set(filter(None, tables.values()))
    catalog = db.catalog({table.database for table in named} - {""}, named)
    reached, checksums = {"", *(relation.database for relation in catalog)}, {}
    missing = {table for table in tables.values() if table and table not in catalog and table.database in reached}
    missing -= db.unlisted({table.database for table in missing} - {""}) if missing else set()
    for sql, table in tables.items():
        entry, last = catalog.get(table) if table else None, known.get(sql)
        checksum = RecordedChecksum(
            kind, sql, str(table) if table else None, entry.change_token if entry and not entry.is_view else None
        )
        if table in missing:
            checksum = replace(checksum, checksum=_MISSING)
        elif last and last.checksum and last.change_token and last.change_token == checksum.change_token:
            checksum = last
        elif entry and entry.is_costly and checksum.change_token:
            checksum = replace(checksum, checksum=digest(checksum.change_token))
        else:
            with suppress(WarehouseError):  # Such as a broken view. It holds up no other table.
                checksum = replace(checksum, checksum=_by_loads(db, sql, table, entry) or db.checksum(sql)[1])
        checksums[sql] = checksum
    return checksums


def _by_loads(db: Session, sql: str, table: Relation | None, entry: CatalogEntry | None) -> str | None:
    """Knows a view or a shared table by the last write to it and by dbt's `loaded_at_field`, if it has both."""
    if not (db.capabilities.is_remote and entry and (entry.is_view or not entry.change_token)):
        return None
    queries = [rule.query for rule in read_freshness_rules(db) if rule.relation == str(table) and rule.query]
    with suppress(WarehouseError):
        if queries and (last_write := db.last_write(sql)):
            return digest(entry.change_token, last_write, str(db.value(queries[0])))
    return None


def look_at_watched(db: Session) -> tuple[list[RecordedChecksum], list[RecordedChecksum]]:
    """Gives the checksums of the dbt sources that the last build watched, and those of them that no build has seen."""
    before = read_checksums(db, "source")
    tables = {sql: Relation.parse(checksum.relation) if checksum.relation else None for sql, checksum in before.items()}
    now = [
        replace(
            checksum, is_open=before[sql].is_open or not checksum.checksum or checksum.checksum != before[sql].checksum
        )
        for sql, checksum in take_checksums(db, "source", tables).items()
    ]
    return now, [checksum for checksum in now if checksum.is_open]
