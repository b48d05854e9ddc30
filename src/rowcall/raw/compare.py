"""Compares a raw table's live rows with those that it should have, value by value, and repairs what differs.

In the SQL, `t` is a stored row and `s` an expected one.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED, SYNCED, SYSTEM_COLUMNS
from rowcall.core.wording import counted, listed
from rowcall.ledger.commands import record_command
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.raw.erased import without_erased
from rowcall.raw.history.table import Dating
from rowcall.raw.write import prepare_write
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.local import local_session
from rowcall.warehouse.spool import Spool
from rowcall.warehouse.table_diff import TableDiff

PLACE = "__place"
"""Numbers the expected rows."""


@dataclass(frozen=True)
class Differences:
    missing: int = 0
    extra: int = 0
    different: int = 0
    columns: tuple[str, ...] = ()
    """Those in which rows are different."""

    @property
    def counts(self) -> dict[str, int]:
        return {"missing": self.missing, "extra": self.extra, "different": self.different}

    def __bool__(self) -> bool:
        return any(self.counts.values())

    def __str__(self) -> str:
        where = f" (in {listed(self.columns)})" if self.columns else ""
        return f"{counted(self.missing, 'row')} missing, {self.extra:,} extra and {self.different:,} different{where}"


def same_key(db: Loading, key: Iterable[str], one: str = "t", other: str = "s") -> str:
    return " and ".join(f"{one}.{column} = {other}.{column}" for column in map(db.quote, key))


def unfit_columns(db: Loading, change: Change) -> set[str]:
    """The change's columns that its table lacks, or has with another type."""
    stored = db.columns(change.table)
    unfit = {name for name, kind in change.columns.items() if not db.same_type(stored.get(name, ""), kind)}
    if stored and (lost := sorted(unfit & {*change.key} | {SYNCED, DELETED} - stored.keys())):
        raise RowcallError(f"Its column {lost[0]} was dropped or changed. Drop the table, and run `rowcall load`.")
    return unfit


def stored_rows(db: Loading, change: Change, where: str | None = None) -> str:
    """SQL for the table's rows, by default the live ones, with the change's columns. An unfit column is NULL."""
    unfit = unfit_columns(db, change)
    values = ", ".join(
        f"{db.cast('null', kind)} as {db.quote(name)}" if name in unfit else db.quote(name)
        for name, kind in change.columns.items()
    )
    if not db.columns(change.table):
        return f"(select {values} where false)"
    return f"(select {values} from {db.name(change.table)} where {where or f'not {db.quote(DELETED)}'})"


@contextmanager
def expected_rows(db: Loading, change: Change) -> Iterator[str]:
    """Numbers the change's rows, and gives SQL for those that were not erased. Runs DDL."""
    with Spool() as numbered:
        for batch in change.rows.batches():
            places = pa.arange(numbered.row_count, numbered.row_count + batch.num_rows)
            numbered.append(pa.table(batch).append_column(PLACE, places))
        change.rows.close()
        change.rows.take(numbered)
    with db.temp_table(change.rows, {**change.columns, PLACE: "integer"}) as batch_sql:
        yield without_erased(db, change.table, batch_sql, change.columns)


class Comparison:
    """`expected` and `stored` are SQL for rows with the columns of `change`, whose key matches them, if it has one.

    Rowcall's own columns are not compared. Every row is different in the columns that are `unfit`. For `repair`, the
    expected rows have distinct keys, and a `PLACE`.
    """

    def __init__(self, db: Loading, change: Change, expected: str, stored: str, unfit: Collection[str] = ()) -> None:
        self._db, self._change, self._expected, self._stored, self._unfit = db, change, expected, stored, unfit
        self._compared = [name for name in change.columns if name not in change.key and name not in SYSTEM_COLUMNS]
        key, columns = list(map(db.quote, change.key)), list(map(db.quote, self._compared))

        def side(rows: str, if_unfit: int) -> str:
            values = (f"{if_unfit} as {db.quote(name)}" if name in unfit else db.quote(name) for name in self._compared)
            return f"select {', '.join([*key, *values])} from {rows} as side"

        # A load writes a row only if `=` finds it changed, so no repair could end a difference that only a digest sees.
        self._diff = TableDiff(db, side(stored, 0), side(expected, 1), columns, key, by_digest=False)

    def count(self) -> Differences:
        """A key that is stored twice has one extra row. Without a key, a different row is one missing and one extra."""
        db, (missing, extra, different) = self._db, self._diff.counts()
        if not different:
            return Differences(missing, extra)
        names = [name for name in self._compared if name not in self._unfit]
        counts = "".join(f", count(case when t.{c} is distinct from s.{c} then 1 end)" for c in map(db.quote, names))
        pairs = f"{self._expected} as s join {self._stored} as t on {same_key(db, self._change.key)}"
        [(_, *found)] = db.rows(f"select count(*){counts} from {pairs}")
        equal = {name for name, count in zip(names, found, strict=True) if not count}
        return Differences(missing, extra, different, tuple(name for name in self._compared if name not in equal))

    def repair(self, differences: Differences, dating: Dating | None) -> None:
        """Writes the rows that are missing or different, and marks the extra ones deleted, in one transaction."""
        db, change = self._db, self._change
        key = {name: change.columns[name] for name in change.key}
        with ExitStack() as stack:
            rows = stack.enter_context(self._corrections())
            corrections = replace(change, rows=rows, latest_by=(), has_deletes=True)
            write = stack.enter_context(prepare_write(db, corrections, dating))
            keys = stack.enter_context(db.temp_table(rows, {**key, DELETED: "boolean"}))
            write.writer.require_all_rows()
            with db.transaction():
                now = tick(db)
                self._clear_unmatchable(keys, db.cast(f"'{now}'", "timestamp"))
                write.apply(now)
                mark_changed(db, change.table, now)
                record_command(db, f"verify {change.source} --mend", f"{change.table} had {differences}")

    def _corrections(self) -> Spool:
        db, change, rows = self._db, self._change, Spool()
        key = [f"t.{db.quote(name)}" for name in change.key]
        wrong_keys = db.arrow(
            f"select distinct {', '.join(key)}, s.{db.quote(PLACE)} as {db.quote(PLACE)}"
            f" from {self._diff.differing()} as t left join {self._expected} as s on {same_key(db, change.key)}"
            f" where {' and '.join(f'{name} is not null' for name in key)}"
        ).rename_columns([*change.key, PLACE])
        places = wrong_keys.select([PLACE]).drop_null()
        keys = wrong_keys.filter(wrong_keys[PLACE].is_null()).select(list(change.key))
        with (
            local_session() as local,
            local.temp_table(change.rows, {**change.columns, PLACE: "integer"}) as expected,
            Spool(places) as wrong_places,
            local.temp_table(wrong_places, {PLACE: "integer"}) as wrong,
            Spool(keys) as extra_keys,
            local.temp_table(extra_keys, change.columns) as extra,
        ):
            upserts = f"select * exclude ({PLACE}), false as {DELETED} from {expected} where {PLACE} in (from {wrong})"
            for batch in local.stream(f"{upserts} union all select *, true from {extra}"):
                rows.append(pa.table(batch))
        return rows

    def _clear_unmatchable(self, keys: str, now: str) -> None:
        """No change can name a row without a key, or one of two with the same. The write puts one of those back."""
        db, change = self._db, self._change
        table, deleted, names = db.name(change.table), db.quote(DELETED), list(map(db.quote, change.key))
        db.execute(
            f"update {table} set {deleted} = true, {db.quote(SYNCED)} = {now}"
            f" where not {deleted} and ({' or '.join(f'{name} is null' for name in names)})"
        )
        counts = f"(not t.{deleted} or t.{db.quote(change.frozen_flag)} is null)" if change.frozen_flag else "true"
        key, on = ", ".join(f"t.{name}" for name in names), f"{same_key(db, change.key)} and {counts}"
        repeated = f"select {key} from {table} as t join {keys} as s on {on} where not s.{deleted}"
        db.execute(f"delete from {table} as t using ({repeated} group by {key} having count(*) > 1) as s where {on}")
