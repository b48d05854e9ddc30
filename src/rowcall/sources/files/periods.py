"""A table with a `period`: of the deliveries that have rows of one period, only the newest counts.

The rows of the others stay, deleted and marked as outdated. So the table alone tells which rows are live, in whatever
order the files came, and those rows return if the newer delivery goes.
"""

from collections.abc import Collection
from datetime import datetime

from rowcall.core.names import DELETED, FILE, MODIFIED, OUTDATED, SYNCED
from rowcall.ledger.records import in_lists
from rowcall.ledger.tables import mark_changed
from rowcall.raw.overruled import is_delivered, is_marked_sql
from rowcall.sources.files.plan import Table
from rowcall.warehouse.interface import Loading


def delivery_sql(db: Loading, table: Table, row: str) -> str:
    """Gives SQL for `Table.delivery_of` a row's file."""
    file = f"{row}.{db.quote(FILE)}"
    return f"regexp_replace({file}, '/?[^/]*$', '')" if table.goes_by_folder else file


def newest_first(table: Table, time: str, delivery: str) -> str:
    """Gives what follows ORDER BY."""
    return f"{time} desc, {delivery} desc" if table.settings.order_by == "modified" else f"{delivery} desc"


def ranked_sql(db: Loading, table: Table, rows: str) -> str:
    """Gives SQL for each delivery of each period, with `__rows`, `__time` and `__place`, 1 for the newest."""
    period = ", ".join(map(db.quote, table.settings.period))
    each = (
        f"select {period}, {delivery_sql(db, table, 'r')} as __delivery, r.{db.quote(MODIFIED)} as __at from {rows} "
        "as r"
    )
    counted = (
        f"select {period}, __delivery, max(__at) as __time, count(*) as __rows from ({each}) as e group by "
        f"{period}, __delivery"
    )
    place = f"row_number() over (partition by {period} order by {newest_first(table, '__time', '__delivery')})"
    return f"(select c.*, {place} as __place from ({counted}) as c)"


def same_period(db: Loading, table: Table, one: str, other: str) -> str:
    return " and ".join(f"{one}.{column} = {other}.{column}" for column in map(db.quote, table.settings.period))


def stands_sql(db: Loading, row: str, columns: Collection[str]) -> str:
    """Gives SQL for whether a stored row is one of its file's, be it outdated or not."""
    is_outdated = f"{row}.{db.quote(OUTDATED)} is not null" if OUTDATED in columns else "false"
    return f"({is_delivered(db, row, columns)} or {is_outdated})"


def release_outdated(db: Loading, table: Table, columns: Collection[str], paths: Collection[str]) -> None:
    """Makes the outdated rows of files live before a commit replaces them, so that they give way as any others do."""
    outdated = db.quote(OUTDATED)
    for condition, some in in_lists(f"t.{db.quote(FILE)}", paths if OUTDATED in columns else ()):
        db.execute(
            f"update {db.name(table.relation)} as t set {db.quote(DELETED)} = {is_marked_sql(db, 't', columns)},"
            f" {outdated} = null where t.{outdated} is not null and {condition}",
            some,
        )


def mark_outdated(db: Loading, table: Table, columns: Collection[str], now: datetime, added: str | None = None) -> int:
    """Makes the newest delivery of each period the live one, and gives by how many rows the table has shrunk.

    If rows were only `added`, no outdated one can return, and only the periods of those rows are looked at.
    """
    raw, outdated, period = db.name(table.relation), db.quote(OUTDATED), ", ".join(map(db.quote, table.settings.period))
    rows = f"select t.* from {raw} as t where {stands_sql(db, 't', columns)}"
    if added:
        periods = f"(select distinct {period} from {added} as a) as p on {same_period(db, table, 't', 'p')}"
        rows = (
            f"select t.* from {raw} as t inner join {periods} where {is_delivered(db, 't', columns)} and "
            f"t.{outdated} is null"
        )
    newest = f"(select * from {ranked_sql(db, table, f'({rows})')} as r where __place = 1) as n"

    def update(deleted: str, flag: str, condition: str) -> int:
        return db.execute(
            f"update {raw} as t set {db.quote(DELETED)} = {deleted}, {outdated} = {flag}, {db.quote(SYNCED)} = "
            f"{db.timestamp(now)}"
            f" from {newest} where {same_period(db, table, 't', 'n')} and {condition}"
        )

    delivery = delivery_sql(db, table, "t")
    gone = update(
        "true", "true", f"{is_delivered(db, 't', columns)} and t.{outdated} is null and {delivery} <> n.__delivery"
    )
    back = (
        0
        if added
        else update(is_marked_sql(db, "t", columns), "null", f"t.{outdated} is not null and {delivery} = n.__delivery")
    )
    if gone or back:
        mark_changed(db, table.relation, now)
    return gone - back
