"""Proposes a key. A wrong one would merge rows that differ, so being unique in a small sample is not enough."""

import re
from collections.abc import Collection, Iterator, Sequence

from rowcall.core.names import FILE, LINE
from rowcall.warehouse.interface import Loading

_ID_WORDS = ("id", "key", "uuid", "guid", "number", "no", "code")
_LINE_NAMES = ("line", "line_no", "line_number", "line_id", "position")
_SAYS_WHEN = re.compile(r"(.*_)?(updated?|modified|changed|version|revision|lsn|synced)(_.*)?")
_ROWS_TO_TRUST = 20


def own_keys(table: str) -> list[str]:
    """The names that say "this identifies a row of this table": `id` and `order_id` for `orders`."""
    subjects = [table, table.rpartition("_")[2]]
    forms = [
        form
        for subject in subjects
        for form in (subject.removesuffix("s"), subject.removesuffix("es"), subject.removesuffix("ies") + "y", subject)
    ]
    named = [f"{form}{gap}{word}" for word in _ID_WORDS for form in forms for gap in ("_", "")]
    return ["id", "_id", *named, "uuid", "guid", *(["sku"] if "product" in table else [])]


def propose_key(
    db: Loading, relation: str, table: str, columns: Sequence[str], foreign: Collection[str], rows: int
) -> tuple[tuple[str, ...], int]:
    """The key, and how many rows it makes earlier versions of others. `foreign` are other tables' keys."""
    for key, is_named in _candidates(table, columns, foreign, rows):
        names = ", ".join(map(db.quote, key))
        is_empty = " or ".join(f"coalesce(trim(cast({db.quote(name)} as varchar)), '') = ''" for name in key)
        [(empty, in_files, overall)] = db.rows(
            f"select count(*) filter ({is_empty}), count(distinct ({FILE}, {names})), count(distinct ({names}))"
            f" from {relation}"
        )
        # A later file may bring a new version of a row, but only a column that is named as the key can say so.
        if rows and not empty and (in_files if is_named else overall) == rows:
            return key, rows - overall
    return (), 0


def propose_repeated_key(
    db: Loading, relation: str, table: str, columns: Sequence[str]
) -> tuple[str, str | None] | None:
    """A column that is named as the key though it repeats in a file; and one that shows later rows to be newer."""
    if not (key := next((name for name in own_keys(table) if name in columns), None)):
        return None
    quoted = db.quote(key)
    if db.value(f"select 1 from {relation} where coalesce(trim(cast({quoted} as varchar)), '') = '' limit 1"):
        return None
    for name in filter(_SAYS_WHEN.fullmatch, columns):
        text = f"cast({db.quote(name)} as varchar)"
        value = f"coalesce(try_cast({text} as double), epoch(try_cast({text} as timestamp)))"
        [(repeats, newer)] = db.rows(
            "select count(*) filter (place > 1), count(*) filter (rise > 0)"
            f" from (select row_number() over same as place, {value} - lag({value}) over same as rise"
            f" from {relation} window same as (partition by {FILE}, {quoted} order by {LINE}))"
        )
        if repeats and newer == repeats:
            return key, name
    return key, None


def _candidates(
    table: str, columns: Sequence[str], foreign: Collection[str], rows: int
) -> Iterator[tuple[tuple[str, ...], bool]]:
    yield from (((name,), True) for name in own_keys(table) if name in columns)
    ids = [name for name in columns[:2] if name.endswith(("_id", "_key", "_uuid"))]
    if ids and (line := next((name for name in _LINE_NAMES if name in columns and name != ids[0]), None)):
        yield (ids[0], line), True
    if rows >= _ROWS_TO_TRUST and ids[:1] == list(columns[:1]) and ids and ids[0] not in foreign:
        yield (ids[0],), False
