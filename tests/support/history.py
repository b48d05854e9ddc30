"""What must hold for every history table."""

from datetime import datetime, timedelta

TICK = timedelta(microseconds=1)
END_OF_TIME = datetime(9999, 12, 31, 23, 59, 59, 999_000)


def check_history(db, table, key, columns):
    """The versions of a key follow one another, and the active ones are the raw table's live rows."""
    versions = db.rows(
        f"select _fivetran_start, _fivetran_end, _fivetran_active, _fivetran_synced, _rowcall_inferred, {key}"
        f" from {table}__history order by _fivetran_start"
    )
    ends = {}
    for start, end, is_active, synced, is_inferred, *values in versions:
        assert ends.get(tuple(values), datetime.min) < start <= end, (table, values)
        assert (is_active, None in (synced, is_inferred)) == (end == END_OF_TIME, False)
        ends[tuple(values)] = end
    active = db.rows(f"select {columns} from {table}__history where _fivetran_active")
    live = db.rows(f"select {columns} from {table} where not _fivetran_deleted")
    assert sorted(active, key=repr) == sorted(live, key=repr), table


def as_of(db, table, columns, time):
    query = (
        f"select {columns} from {table}__history where {db.timestamp(time)} between _fivetran_start and _fivetran_end"
    )
    return sorted(db.rows(query), key=repr)
