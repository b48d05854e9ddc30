"""incremental_drift: an incremental model's rows are not those that its full refresh would give.

It is an error only where a full refresh would add rows and take nothing away, so that the advice is always safe to
follow. Rows that only the table has, or has otherwise, may be history that exists nowhere else.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

import pyarrow as pa
from sqlglot import exp

from rowcall.audit.probe import Probe
from rowcall.core.wording import counted
from rowcall.dbt_project.graph import Node
from rowcall.ledger.findings import Finding
from rowcall.ledger.state import utc_now
from rowcall.lineage.tree import definitions, trace
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.table_diff import TableDiff

NAME = "incremental_drift"
_SAMPLED = 1000
_OF_THE_RUN = re.compile(
    r"\b(current_(date|time|timestamp)|localtimestamp|(now|today|sysdate|getdate|random|uuid\w*|gen_random_uuid)\s*\()",
    re.IGNORECASE,
)
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def is_stuck_empty(probe: Probe, sql: str) -> bool:
    """The one kind of drift that costs next to nothing to look for."""
    assert probe.node.relation
    queries = probe.db.name(probe.node.relation), f"(\n{sql}\n) as whole"
    stored, whole = (f"select 1 from {rows} limit 1" for rows in queries)
    try:
        return not probe.db.rows(stored) and bool(probe.db.rows(whole))
    except WarehouseError:  # A full refresh would fail too, so it is no advice to give.
        return False


def check(probe: Probe, sql: str, key: Sequence[str]) -> Iterator[Finding]:
    node, whole = probe.node, f"(\n{sql}\n) as whole"
    sample = probe.db.arrow(f"select * from {whole} limit {_SAMPLED}")
    shared = [name for name in probe.columns_of(node) if name in sample.column_names]
    compared = [name for name in shared if not _is_stamp(sample[name]) and not _is_computed_anew(probe, name)]
    stored, given, missing, extra, changed = _compare(probe, whole, key, compared)
    if not (missing or extra or changed):
        return
    differences = {"lacks {}": missing, "has {} too many": extra, "has other values in {}": changed}
    found = " and ".join(text.format(counted(count, "row")) for text, count in differences.items() if count)
    refresh = f"`rowcall build --select {node.name} --full-refresh`"
    doubt = _doubt(probe, sql) if stored or probe.declared[node.id].has_writing_hook else ""
    if extra or changed:
        advice = f"{refresh} makes them equal, and discards any history that only the table has."
    elif stored:
        advice = f"Its incremental runs skipped rows, such as late ones. {refresh} adds them, and loses nothing."
    else:
        advice = f"In an empty table max() is NULL, and no row is greater: put it in a coalesce. {refresh} fills it."
    yield probe.finding(
        NAME,
        f"It holds {counted(stored, 'row')}, and its full refresh would give {given:,}: it {found}.",
        f"{doubt} {advice}".strip(),
        counts=(missing + extra + changed, max(given + extra, 1)),
        is_warning_only=bool(extra or changed or doubt),
    )


def _compare(probe: Probe, whole: str, key: Sequence[str], columns: Sequence[str]) -> tuple[int, ...]:
    """The rows of the table and of its full refresh; and those that the table lacks, has over, and has otherwise."""
    db, table = probe.db, probe.node.relation
    assert table
    types = db.columns(table)
    # Stored values have the table's types, and a sum of floats depends on the order of its terms. -0.0 + 0 is 0.0.
    stored = {db.column(table, name): types[name] for name in columns}
    values = [f"round({db.cast(c, 'float')}, 6) + 0" if kind == "float" else c for c, kind in stored.items()] or ["1"]
    names = [f"value_{place}" for place in range(len(values))]
    key_names = [f"key_{place}" for place in range(len(key))]
    selected = ", ".join(f"{part} as {name}" for part, name in zip([*values, *key], [*names, *key_names], strict=True))
    diff = TableDiff(
        db, f"select {selected} from {db.name(table)}", f"select {selected} from {whole}", names, key_names
    )
    (missing, extra, changed), count = diff.counts(), db.value(f"select count(*) from {db.name(table)}")
    return count, count + missing - extra, missing, extra, changed


def _is_stamp(values: pa.ChunkedArray) -> bool:
    """One value for all rows, which is the day or the id of this run, as `run_started_at` and `invocation_id` give."""
    if not pa.types.is_temporal(values.type) and not pa.types.is_string(values.type):
        return False
    distinct = values.drop_null().unique().cast(pa.string()).to_pylist()
    return len(distinct) == 1 and bool(re.match(f"{_days_around_now()}|{_UUID}", distinct[0]))


def _days_around_now() -> str:
    """A pattern for today, in any time zone."""
    return "|".join(f"{utc_now() + timedelta(days=days):%Y-%m-%d}" for days in (-1, 0, 1))


def _is_computed_anew(probe: Probe, column: str) -> bool:
    """From the clock or by chance, as an age is."""
    query = probe.query_of(probe.node)
    names = [name for name in query.named_selects if name.lower() == column] if query else []
    meanings = [found for name in names if query for found in definitions(query, name)]
    return any(_OF_THE_RUN.search(probe.sql(part)) for select, meaning in meanings for part in trace(meaning, select))


def _doubt(probe: Probe, sql: str) -> str:
    """Why the full refresh's SQL may not say which rows the table should have."""
    node = probe.node
    if probe.declared[node.id].has_writing_hook:
        return "One of its hooks writes to it, which may be the cause."
    views = [probe.graph.nodes[id] for id in probe.graph.upstream(node.parents)]
    texts = [sql, *(_text(probe, view) for view in views if view.materialized == "view")]
    if any(_OF_THE_RUN.search(text) or re.search(f"'({_days_around_now()})", text) for text in texts):
        return "Its SQL reads the clock, which may be the cause."
    return ""


def _text(probe: Probe, node: Node) -> str:
    query: exp.Query | None = probe.query_of(node)
    return probe.sql(query) if query else ""
