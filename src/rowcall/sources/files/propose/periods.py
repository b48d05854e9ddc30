"""Proposes what to do about deliveries that repeat each other. A proposal must hold for all the rows that were read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import FileTable
from rowcall.core.column_types import ColumnType
from rowcall.core.names import FILE, MODIFIED
from rowcall.sources.files.layouts import folder_of
from rowcall.sources.files.overlaps import IS_NEW, Overlap, find_overlaps
from rowcall.sources.files.periods import delivery_sql, ranked_sql
from rowcall.sources.files.plan import Table
from rowcall.sources.files.propose.grouping import Group
from rowcall.sources.files.propose.modes import Mode
from rowcall.warehouse.interface import Loading

_MONTH = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])"
_MONTH_OR_RANGE = re.compile(rf"\D*{_MONTH}(?:[-_.]?[0-3]\d\D+{_MONTH}[-_.]?[0-3]\d)?\D*")
_SAYS_EXPORT = re.compile(r"(?<![a-z])(extract|export|run|load|deliver)[a-z_]*=", re.IGNORECASE)
_OF_THE_PATH = "__period"


class Repetition:
    """How the deliveries of one table repeat each other. `rows` is SQL for those that were read."""

    def __init__(self, db: Loading, rows: str, count: int, group: Group, columns: Mapping[str, ColumnType]) -> None:
        self._db, self._rows, self._count, self._group = db, rows, count, group
        own = {name: kind for name, kind in columns.items() if name not in FilePattern(group.files).columns}
        self._dates = [name for name, kind in own.items() if kind in ("date", "timestamp")]
        # The time of an export would make all of its rows new.
        stamps = [name for name in self._dates if self._is_constant_in_each_file(name)]
        self._compared = [name for name in own if name not in stamps or stamps == self._dates]
        self.repeats = self._repeats(by_folder=False) if self._compared and len(group.paths) > 1 else []
        self._by_folder = all(folder_of(each.delivery) != folder_of(each.earlier) for each in self.repeats)
        if self._compared and self._by_folder and len(set(map(folder_of, group.paths))) > 1:
            self.repeats = self._repeats(by_folder=True)

    def by_path(self) -> Mode | None:
        """Proposes a folder as the period, if it names a month or a range of days and holds several deliveries."""
        globs = self._group.files.split("/")
        for level in reversed(range(len(globs) - 1) if self.repeats and "**" not in self._group.files else ()):
            names = {path.split("/")[level] for path in self._group.paths}
            is_shared = all(e.delivery.split("/")[level] == e.earlier.split("/")[level] for e in self.repeats)
            if not (
                is_shared
                and globs[level].count("*") + globs[level].count("{") == 1
                and all(map(_MONTH_OR_RANGE.fullmatch, names))
            ):
                continue
            taken = {*self._compared, *FilePattern(self._group.files).columns}
            free = next(name for name in ("period", "delivery_period", "path_period") if name not in taken)
            globs[level] = globs[level].replace("*", f"{{{free}}}")
            column = FilePattern(globs[level]).columns[0]
            for settings in self._orders():
                if self._holds(settings, f"split_part({FILE}, '/', {level + 1})"):
                    reason = f"{self._seen}, so only the newest delivery of each {column} counts"
                    return Mode({"files": "/".join(globs), "period": [column]} | settings, reason)
            break
        return None

    def by_column(self) -> Mode | None:
        """Proposes a column of dates as the period. Rows under a partition's name are that partition's own."""
        if not self.repeats or ("={" in self._group.folder and not _SAYS_EXPORT.search(self._group.folder)):
            return None
        db, quoted = self._db, {name: self._db.quote(name) for name in self._dates if name in self._compared}
        counts = {
            name: db.rows(f"select count(distinct {c}), count(*) - count({c}) from {self._rows}")[0]
            for name, c in quoted.items()
        }
        for name in sorted(
            (name for name, (values, empty) in counts.items() if values > 1 and not empty),
            key=counts.__getitem__,
            reverse=True,
        ):
            for settings in self._orders():
                if self._holds(settings, quoted[name]):
                    return Mode(
                        {"period": [name]} | settings,
                        f"{self._seen}, so only the newest delivery of each {name} counts",
                    )
        return None

    def as_extracts(self) -> Mode | None:
        """Proposes `replace`, if each delivery has every row of the one before."""
        if self.repeats and "={" not in self._group.folder:
            for settings in self._orders():
                if self._holds(settings, "1", share=1):
                    whole = {"mode": "replace"} | ({"parts": True} if self._by_folder else {})
                    return Mode(
                        settings | whole,
                        "each delivery has all rows of the one before, so the newest is the whole table",
                    )
        return None

    @property
    def _seen(self) -> str:
        return f"{self.repeats[0].delivery} repeats rows of {self.repeats[0].earlier}"

    def _orders(self) -> Iterator[dict[str, Any]]:
        mode = {"mode": "partitions"} if self._by_folder else {}
        if self._group.is_in_order(by_folder=self._by_folder):
            yield mode | {"order_by": "path"}
        yield mode

    def _is_constant_in_each_file(self, name: str) -> bool:
        varying = (
            f"select 1 from {self._rows} group by {FILE} having count(distinct {self._db.quote(name)}) > 1 limit 1"
        )
        return not self._db.value(varying)

    def _repeats(self, *, by_folder: bool) -> Sequence[Overlap]:
        table = _table({"mode": "partitions"} if by_folder else {})
        found = find_overlaps(
            self._db, table, f"(select *, 1 as {IS_NEW} from {self._rows})", self._compared, self._count
        )
        return [each for each in found if each.is_repeat]

    def _holds(self, settings: Mapping[str, Any], period: str, share: float = 0.5) -> bool:
        """Whether, in each period, the next delivery is no shorter, and has that share of the rows that it outdates."""
        db, table = self._db, _table(settings, _OF_THE_PATH)
        values = ", ".join(map(db.quote, self._compared))
        rows = f"(select row({values}) as __row, {period} as {_OF_THE_PATH}, {FILE}, {MODIFIED} from {self._rows})"
        found = db.rows(
            f"with ranked as {ranked_sql(db, table, rows)}, placed as (select distinct __row, n.* from {rows} as r"
            f" join ranked as n on n.{_OF_THE_PATH} = r.{_OF_THE_PATH} and n.__delivery = "
            f"{delivery_sql(db, table, 'r')})"
            " select count(*), count(later.__place), bool_or(next.__rows < old.__rows) from placed as old"
            f" join ranked as next on next.{_OF_THE_PATH} = old.{_OF_THE_PATH} and next.__place = old.__place - 1"
            f" left join placed as later on later.{_OF_THE_PATH} = old.{_OF_THE_PATH} and later.__place = next.__place"
            " and later.__row = old.__row group by old.__delivery"
        )
        # The first delivery of a month may be restated whole, so the share is that of all together, and of most.
        is_kept = [kept >= count * share for count, kept, _ in found]
        is_mostly_kept = sum(kept for _, kept, _ in found) >= sum(count for count, _, _ in found) * share
        return (
            bool(found)
            and is_mostly_kept
            and sum(is_kept) * 2 >= len(found)
            and not any(shrinks for *_, shrinks in found)
        )


def _table(settings: Mapping[str, Any], period: str | None = None) -> Table:
    table = Table("", "", FileTable.model_validate({"files": "**", **settings}))
    return replace(table, settings=table.settings.model_copy(update={"period": (period,)})) if period else table
