"""Says where the rows of a raw table came from: a file and a line, or a commit."""

from collections.abc import Iterator

from rowcall.core.names import ACTIVE, DELETED, END, FILE, INFERRED, LINE, START, SYNCED, data_columns
from rowcall.core.relation import Relation
from rowcall.ledger.tables import read_table
from rowcall.lineage.trace.row_sets import ID, Rows
from rowcall.lineage.trace.tracer import Tracer
from rowcall.operations.trace.steps import MOST_LINES, Step
from rowcall.raw.history import stored_history
from rowcall.sources.kinds import origin_of


def origin_steps(tracer: Tracer, table: Relation, rows: Rows, count: int) -> list[Step]:
    """Gives the steps for `count` rows of a table in which rows begin."""
    graph = tracer.graph
    origin = origin_of(graph.models.project, table, read_table(tracer.db, table))
    if table in graph.entries:
        return [Step(graph.name(table), count, note="A dbt seed.")]
    if graph.models.is_enriched(table):
        return [Step(str(table), count)]
    if table in graph.models.homes:
        note = "This cannot be followed: it is a model's published copy, which may be of an earlier build."
        return [Step(str(table), count, status="not followed", note=note)]
    if {FILE, LINE} <= rows.columns.keys():
        return list(_of_files(tracer, table, rows, count))
    if origin and origin.system == "Postgres":
        return list(_of_commits(tracer, table, rows, count))
    if origin and origin.system == "Python":
        return list(_of_loads(tracer, table, rows, count))
    return [Step(str(table), count, note="Another tool loads it." if origin else "Rowcall does not load it.")]


def _value(rows: Rows, name: str, alias: str = "r") -> str:
    return f"{alias}.{rows.columns[name].sql}" if name in rows.columns else "null"


def _of_files(tracer: Tracer, table: Relation, rows: Rows, count: int) -> Iterator[Step]:
    db, (file, line, deleted) = tracer.db, (_value(rows, name) for name in (FILE, LINE, DELETED))
    first = db.rows(f"select {file}, {line}, {deleted} from {rows.sql} as r order by 1, 2 limit {MOST_LINES}")
    for path, number, is_deleted in first:
        yield Step(str(table), 1, path, number, status="deleted" if is_deleted else "present")
    totals = f"select {file}, {deleted}, count(*) from {rows.sql} as r group by 1, 2 order by 1, 2"
    for path, is_deleted, total in db.rows(totals) if count > len(first) else ():
        if more := total - sum((each[0], each[2]) == (path, is_deleted) for each in first):
            yield Step(str(table), more, path, status="deleted" if is_deleted else "present")


def _of_loads(tracer: Tracer, table: Relation, rows: Rows, count: int) -> Iterator[Step]:
    """A function's row is known by the load that last changed it."""
    found = tracer.db.rows(
        f"select {_value(rows, DELETED)}, {_value(rows, SYNCED)}, count(*) from {rows.sql} as r"
        f" group by 1, 2 order by 2, 1 limit {MOST_LINES}"
    )
    for is_deleted, synced_at, total in found:
        yield Step(str(table), total, status="deleted" if is_deleted else "present", synced_at=synced_at)
    if more := count - sum(total for *_, total in found):
        yield Step(str(table), more, note="These came by later loads.")


def _of_commits(tracer: Tracer, table: Relation, rows: Rows, count: int) -> Iterator[Step]:
    """Only a history has each commit's time. Without one, a row is known by the sync that brought it."""
    db, history = tracer.db, stored_history(tracer.db.landing, table)
    source, committed, note = f"{rows.sql} as r", "null", None
    deleted, synced = _value(rows, DELETED), _value(rows, SYNCED)
    if INFERRED in rows.columns:
        committed = f"case when not {_value(rows, INFERRED)} then {_value(rows, START)} end"
    elif history and count <= MOST_LINES:
        source, committed = _with_commits(tracer, rows, tracer.rows_of(history)), "r.committed_at"
    elif not history:
        note = "With `history: true`, a trace gives the commit too."
    found = db.rows(
        f"select {deleted}, {synced}, {committed}, count(*) from {source}"
        f" group by 1, 2, 3 order by 2, 3, 1 limit {MOST_LINES}"
    )
    for is_deleted, synced_at, committed_at, total in found:
        is_read = not committed_at and committed != "null"
        yield Step(
            str(table),
            total,
            status="deleted" if is_deleted else "present",
            note="It was read from the table, and not from the log." if is_read else note,
            committed_at=committed_at,
            synced_at=synced_at,
        )
    if more := count - sum(total for *_, total in found):
        yield Step(str(table), more, note="These came by later commits.")


def _with_commits(tracer: Tracer, rows: Rows, versions: Rows) -> str:
    """Gives what follows FROM for the rows, as `r`, with `committed_at`: when each got its values, or was deleted.

    That is read from the last version with the row's values, unless the history is behind.
    """
    db, scratch = tracer.db, tracer.scratch
    own = [name for name in data_columns(rows.columns) if name in versions.columns and rows.columns[name].is_comparable]
    wanted = scratch.distinct(rows, own)
    start, end, active, inferred = (_value(versions, name) for name in (START, END, ACTIVE, INFERRED))
    last = (
        f"select w.{ID}, {active} as is_active, case when not {inferred} then {start} end as began,"
        f" case when not {active} then {db.add_microseconds(end, '1')} end as ended from {wanted.within(versions)}"
        f" qualify row_number() over (partition by w.{ID} order by {start} desc) = 1"
    )
    committed = f"case when {_value(rows, DELETED)} then v.ended when v.is_active then v.began end"
    joined = f"{wanted.within(rows)} left join ({last}) as v on v.{ID} = w.{ID}"
    return f"(select r.*, {committed} as committed_at from {joined}) as r"
