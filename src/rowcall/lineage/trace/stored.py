"""Matches the rows that a model's SQL gives now with those that its table holds, by their values.

This is the check on every step: a trace goes on only with rows on which the two agree.
"""

from collections.abc import Sequence

from rowcall.core.relation import Relation
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.marked import MARK, Marked
from rowcall.lineage.trace.row_sets import COPIES, ID, OWN_PREFIX, Rows, RowSet
from rowcall.lineage.trace.tracer import Tracer

_GIVEN = f"{OWN_PREFIX}given"


def still_given(tracer: Tracer, table: Relation, rows: Rows) -> tuple[RowSet, str | None]:
    """Gives those of a table's rows that its SQL gives now, and says why any others are left out."""
    scratch, sums = tracer.scratch, tracer.sums_in(table)
    computed = scratch.describe(tracer.blocks.sql(tracer.graph.query(table)))
    for names in dict.fromkeys([tracer.comparable(table, rows), tracer.comparable(table, rows, "window")]):
        wanted = scratch.distinct(rows, names, sums)
        counts = f"select w.{ID}, count(*) as given from {wanted.within(computed)} group by w.{ID}"
        both = (
            f"(select w.*, coalesce(counts.given, 0) as {_GIVEN} from {wanted.sql} as w"
            f" left join ({counts}) as counts on w.{ID} = counts.{ID})"
        )
        [(gone, unclear)] = tracer.db.rows(
            f"select sum(greatest({COPIES} - {_GIVEN}, 0)),"
            f" sum(case when {_GIVEN} > {COPIES} then {COPIES} else 0 end) from {both} as both_counts"
        )
        if not unclear:
            break
    if not (gone or unclear):
        return wanted, None
    counts_by_reason = {"its SQL no longer gives": gone, "its SQL gives other rows that look like": unclear}
    reasons = (f"{reason} {int(count):,} of these rows" for reason, count in counts_by_reason.items() if count)
    sure = Rows(both, wanted.columns).where(f"{_GIVEN} between 1 and {COPIES}")
    return scratch.distinct(sure, names, sums), ", and ".join(reasons)


def find_stored(tracer: Tracer, table: Relation, computed: RowSet) -> Marked | None:
    """Marks the rows of a table that equal these of its SQL, in all columns that can be repeated."""
    scratch, stored, sums = tracer.scratch, tracer.rows_of(table), tracer.sums_in(table)
    exact, loose = tracer.comparable(table, stored, "window", "unordered"), tracer.comparable(table, stored)
    # Of equal rows, as many are marked as there are traced ones. A snapshot's equal rows are versions of one row.
    is_snapshot = table in tracer.graph.entries and tracer.graph.entries[table].kind == "snapshot"
    is_traced = "true" if is_snapshot else f"row_number() over (partition by w.{ID} order by 1) <= w.{COPIES}"
    for names in dict.fromkeys([exact, loose]):
        wanted = scratch.distinct(_with_types(computed, stored, names), names, sums)
        alike = scratch.store(
            f"select r.*, case when {is_traced} then 1 else 0 end as {MARK} from {wanted.within(stored)}"
        )
        if (count := scratch.count(alike.sql, f"sum({MARK})")) >= computed.count:
            break
    if names != exact and count < alike.count:
        raise Unreadable("several of its rows differ only in values that its SQL may not give again")
    if not count:
        return None
    columns = ", ".join(stored.listed())
    traced = alike if count == alike.count else scratch.store(f"select {columns} from {alike.sql} where {MARK} = 1")
    others = (
        f"select {', '.join(stored.listed(alias='r'))}, 0 from {stored.sql} as r"
        f" left join {wanted.sql} as w on {wanted.equals(stored)} where w.{ID} is null"
    )
    return Marked(f"(select {columns}, {MARK} from {alike.sql} union all {others})", traced)


def _with_types(rows: RowSet, of: Rows, names: Sequence[str]) -> Rows:
    """Gives these columns of the rows as a table stores them, with the types of a contract or an earlier build."""
    values = [
        f"{own.sql if own.type == kept.type else f'cast({own.sql} as {kept.type})'} as {kept.sql}"
        for own, kept in ((rows.columns[name], of.columns[name]) for name in names)
    ]
    return Rows(f"(select {', '.join([*values, ID])} from {rows.sql})", of.columns)
