"""Knows a table that another program writes by what it holds, so that an update in place is noticed too."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from rowcall.ledger.stamps import Stamp, StampKind, read_stamps
from rowcall.warehouse.interface import Relation, Session, WarehouseError

_MISSING = "missing"


def take_stamps(db: Session, kind: StampKind, tables: Mapping[str, Relation | None]) -> dict[str, Stamp]:
    """`tables` are by the SQL that reads each. One that cannot be read has no stamp. It writes nothing.

    A table is read only if the warehouse cannot tell that nobody has written to it since the ledger's stamp.
    """
    if not tables:
        return {}
    known, catalog = read_stamps(db, kind), db.catalog({table.database for table in tables.values() if table} - {""})
    reached, stamps = {"", *(relation.database for relation in catalog)}, {}
    for sql, table in tables.items():
        entry, last = catalog.get(table) if table else None, known.get(sql)
        stamp = Stamp(
            kind, sql, str(table) if table else None, entry.write_mark if entry and not entry.is_view else None
        )
        if table and not entry and table.database in reached:
            stamp = replace(stamp, stamp=_MISSING)
        elif last and last.stamp and last.write_mark and last.write_mark == stamp.write_mark:
            stamp = last
        else:
            with suppress(WarehouseError):  # Such as a broken view. It holds up no other table.
                stamp = replace(stamp, stamp=db.stamp(sql)[1])
        stamps[sql] = stamp
    return stamps


def look_at_watched(db: Session) -> tuple[list[Stamp], list[Stamp]]:
    """The stamps of the dbt sources that the last build watched, as they are now; and those that no build has seen."""
    before = read_stamps(db, "source")
    tables = {sql: Relation.parse(stamp.relation) if stamp.relation else None for sql, stamp in before.items()}
    now = [
        replace(stamp, is_open=before[sql].is_open or not stamp.stamp or stamp.stamp != before[sql].stamp)
        for sql, stamp in take_stamps(db, "source", tables).items()
    ]
    return now, [stamp for stamp in now if stamp.is_open]
