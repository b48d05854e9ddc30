"""In `append` and `partitions`: refuses deliveries whose rows would count twice, or would wrongly outdate others."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from math import ceil

from rowcall.core.column_types import ColumnType, widen
from rowcall.core.names import DELETED, FILE, MODIFIED, data_columns
from rowcall.core.wording import counted
from rowcall.ledger.files import FileEntry, latest_with_rows
from rowcall.sources.files.batch import PROVENANCE, Batch
from rowcall.sources.files.overlaps import IS_NEW, Overlap, find_overlaps
from rowcall.sources.files.periods import ranked_sql, same_period
from rowcall.sources.files.plan import Table, is_version
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.merge import as_table

_MOST_FILES = 500
_LEAST_ROWS = 200_000
_ROWS_FOR_EACH_NEW = 4
"""New rows are compared with so many stored ones each, or with _LEAST_ROWS. So the cost follows the new files."""
_ONE_EXPORT = timedelta(minutes=10)


def repeated_rows(db: Loading, batch: Batch, notes: list[str]) -> dict[str, str]:
    """Gives why files of the batch must be refused, by path, and notes the few rows that others share. Runs DDL."""
    plan, table = batch.plan, batch.plan.table
    loaded = table.deliveries(entry for entry in batch.having("loaded") if entry.rows_loaded)
    new = {name: entries[0].file for name, entries in loaded.items() if not all(map(plan.was_loaded, entries))}
    is_checked = table.settings.period or table.settings.duplicate_files == "refuse"
    if table.keeps_newest or not (new and is_checked):
        return {}
    stored = db.columns(table.relation)
    earlier = _earlier_files(db, batch) if stored else []
    if len(loaded) == 1 and not earlier and not (stored and table.settings.period):
        return {}
    with as_table(db, batch.good_rows, batch.columns | PROVENANCE) as rows:
        both = _Rows(db, batch, rows, stored)
        # A new file can be older than one that is only read again.
        overlaps = [each if each.delivery in new else each.reversed() for each in both.overlaps(earlier)]
        reasons = dict(_repeats(table, [each for each in overlaps if each.delivery in new], loaded, earlier))
        if table.settings.period and table.settings.max_deleted_rows < 1:
            reasons |= _doubtful_successions(db, table, both.of_its_periods(), overlaps, set(new))
    honest = [each for each in overlaps if each.delivery in new and each.delivery not in reasons]
    if honest and not table.settings.period:
        first = max(honest, key=lambda each: each.shared)
        notes.append(
            f"{first.delivery} shares {counted(first.shared, 'row')} with {first.earlier}. Both count in "
            f"{table.relation}."
        )
    return {new[name]: reason for name, reason in reasons.items() if name in new}


def _leaving(batch: Batch) -> set[str]:
    """The paths whose stored rows give way in the batch's commit, or later in its load."""
    plan = batch.plan
    return {
        entry.file for entry in (*batch.having("loaded"), *batch.replaced, *plan.removed) if entry.file in plan.taken
    }


def _earlier_files(db: Loading, batch: Batch) -> list[FileEntry]:
    """The files that a new one would repeat: any with as many rows as it has, and the latest."""
    table, sizes = batch.plan.table, {entry.rows_loaded for entry in batch.having("loaded")}
    due, leaving = {file.path: file for file in batch.plan.due}, _leaving(batch)
    entries = latest_with_rows(db, table.source, table.name, _MOST_FILES, sorted(sizes)[-_MOST_FILES:])
    chosen, room = [], max(_LEAST_ROWS, _ROWS_FOR_EACH_NEW * batch.good_rows.row_count)
    for entry in [*entries[:1], *sorted(entries[1:], key=lambda entry: entry.rows_loaded not in sizes)]:
        stays = entry.file not in leaving and (entry.file not in due or is_version(entry, due[entry.file]))
        if stays and entry.rows_loaded <= room:
            chosen.append(entry)
            room -= entry.rows_loaded
    return chosen


class _Rows:
    """SQL for the batch's rows together with live stored ones."""

    def __init__(self, db: Loading, batch: Batch, rows: str, stored: dict[str, ColumnType]) -> None:
        self._db, self._batch, self._rows, self._stored, self._table = db, batch, rows, stored, batch.plan.table

    def overlaps(self, earlier: Sequence[FileEntry]) -> list[Overlap]:
        """A column that only some of the files have is not compared, so that a new one hides no repeat."""
        db, table = self._db, self._table
        own = [
            n
            for n in data_columns(self._batch.columns)
            if n not in set(table.settings.period) & set(table.pattern.columns)
        ]
        shared = [name for name in self._batch.shared_columns if name in own and (name in self._stored or not earlier)]
        columns = shared if len(shared) * 2 > len(own) else own
        if not columns:
            return []
        condition = None
        if earlier and self._stored.keys() >= set(columns):
            since = db.timestamp(
                min(entry.content_modified for entry in earlier)
            )  # It spares the blocks of older rows.
            condition = (
                f"where t.{db.quote(MODIFIED)} >= {since} and {self._is_among([entry.file for entry in earlier])}"
            )
        count = self._batch.good_rows.row_count + sum(entry.rows_loaded for entry in earlier)
        return find_overlaps(db, table, self._union(columns, condition), columns, count)

    def of_its_periods(self) -> str:
        db, period = self._db, self._table.settings.period
        if not all(
            name in self._stored and db.same_type(self._stored[name], self._batch.columns[name]) for name in period
        ):
            return self._union(period, None)
        periods = f"(select distinct {', '.join(map(db.quote, period))} from {self._rows} as s) as p"
        stays = f"not {self._is_among(sorted(leaving))}" if (leaving := _leaving(self._batch)) else "true"
        return self._union(period, f"inner join {periods} on {same_period(db, self._table, 't', 'p')} where {stays}")

    def _is_among(self, paths: Sequence[str]) -> str:
        return f"t.{self._db.quote(FILE)} in ({', '.join(map(self._db.literal, paths))})"

    def _union(self, columns: Sequence[str], condition: str | None) -> str:
        """`condition` follows the raw table's name, and picks its rows. Without one, none is read."""
        db, given = self._db, self._batch.columns

        def select(types: dict[str, ColumnType], is_new: int) -> str:
            values = []
            for name in columns:
                value, kind = f"t.{db.quote(name)}", widen(given[name], self._stored.get(name, given[name]))
                if kind != types[name]:
                    value = db.as_text(value, types[name]) if kind == "text" else db.cast(value, kind)
                values.append(f"{value} as {db.quote(name)}")
            return f"select {', '.join(values)}, t.{db.quote(FILE)}, t.{db.quote(MODIFIED)}, {is_new} as {IS_NEW}"

        parts = [f"{select(given, 1)} from {self._rows} as t"]
        if condition:
            parts.append(
                f"{select(self._stored, 0)} from {db.name(self._table.relation)} as t {condition} and not "
                f"t.{db.quote(DELETED)}"
            )
        return f"({' union all '.join(parts)})"


def _repeats(
    table: Table, overlaps: Sequence[Overlap], loaded: dict[str, list[FileEntry]], earlier: Sequence[FileEntry]
) -> Iterator[tuple[str, str]]:
    """With a `period` in the rows, equal rows outdate each other. With one in the path, those of two periods do not."""
    settings, files = table.settings, table.deliveries(earlier) | loaded
    if settings.duplicate_files == "load" or not set(settings.period) <= set(table.pattern.columns):
        return

    def period(delivery: str) -> list[str | None]:
        return [table.pattern.values(files[delivery][0].file).get(name) for name in settings.period]

    refused = set()
    for each in sorted(overlaps, key=lambda each: (table.age(*files[each.delivery]), each.shared)):
        is_outdating = settings.period and period(each.delivery) == period(each.earlier) and each.earlier not in refused
        if each.is_repeat and not is_outdating:
            refused.add(each.delivery)
            has_gone = not table.goes_by_folder and files[each.earlier][0].gone_at
            rewritten = "That file has gone: if its folder was rewritten, set `mode: partitions`. " if has_gone else ""
            yield each.delivery, f"{each.share}, which would count twice. {rewritten}{advice(table)}"


def advice(table: Table) -> str:
    """Names the settings that deal with a delivery which repeats an earlier one."""
    if table.settings.period:
        return "Choose a `period` that both share, or set `duplicate_files: load` if the rows are new."
    dates = [name for name, kind in table.settings.columns.items() if kind in ("date", "timestamp")]
    example = f", such as `period: [{dates[0]}]`" if dates else ""
    folders = "" if table.goes_by_folder else ", with `mode: partitions` if each delivery is a folder"
    return (
        "To make the newest delivery of each period win, set `period` to a column of days or months, or to a `{name}` "
        f"of `files`{example}{folders}. Otherwise set `key`, or `mode: "
        f"replace`{' and `parts: true`' if table.goes_by_folder else ''} "
        "if each is the whole table, or `duplicate_files: load` if the rows are new."
    )


def _doubtful_successions(
    db: Loading, table: Table, rows: str, overlaps: Sequence[Overlap], new: set[str]
) -> dict[str, str]:
    """By delivery: why it must not take the place of the one before it. It is much shorter, or another part."""
    order = f"over (partition by {', '.join(map(db.quote, table.settings.period))} order by __place)"
    pairs = (
        f"select __delivery, __time, __rows, lead(__delivery) {order} as older, lead(__time) {order} as older_time,"
        f" lead(__rows) {order} as older_rows from {ranked_sql(db, table, rows)} as r"
    )
    found = db.rows(
        "select __delivery, older, sum(__rows), sum(older_rows), max(__time), max(older_time)"
        f" from ({pairs}) as p where older is not null group by __delivery, older"
    )
    sharing = {frozenset((each.delivery, each.earlier)) for each in overlaps}
    reasons = {}
    for newer, older, count, older_count, time, older_time in found:
        lost = 1 - int(count) / int(older_count)
        is_part = not table.goes_by_folder and older_count > 1 and abs(time - older_time) <= _ONE_EXPORT
        if is_part and frozenset((newer, older)) not in sharing:
            reasons[newer if newer in new else older] = (
                f"{older} and {newer} came together, for one period, and share no row. If a folder's files are one "
                "delivery, set `mode: partitions`. If each takes the place of the one before, set "
                "`max_deleted_rows: 1`."
            )
        elif newer in new and lost > table.settings.max_deleted_rows:
            reasons[newer] = (
                f"it would take the place of {counted(int(older_count), 'row')} of {older}, and has {int(count):,} for "
                f"their period. If that is right, set `max_deleted_rows: {ceil(lost * 100) / 100:g}`."
            )
    return reasons
