"""join_drops_rows: driving rows that pass every filter, and that an inner join finds no partner for.

A partner that exists but is filtered out does not count: that is the filter's doing, wherever it is written.
It is an error for a lookup, nothing for a join that chooses rows, and a warning where that cannot be told.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from rowcall.audit.intent import Intent, Purpose
from rowcall.audit.keys import Equality
from rowcall.audit.probe import Probe, grouped
from rowcall.audit.steps import Join, Step
from rowcall.audit.wording import SAMPLES, show_samples
from rowcall.core.names import DELETED
from rowcall.core.wording import counted
from rowcall.ledger.findings import Finding
from rowcall.lineage.tree import aliases, driving_tables, has_filter, unfiltered
from rowcall.warehouse.interface import WarehouseError

_FILTERED = "It also sets a condition on the joined rows, so this may be intended."
_UNKNOWN = "It is not clear whether the join is a lookup or a filter; a relationships test would decide."


@dataclass(frozen=True)
class _Loss:
    links: list[exp.Expr]
    rows: exp.Select
    count: int
    samples: list[tuple[object, ...]]


def check(probe: Probe, step: Step) -> Iterator[Finding]:
    for join in step.joins if step.is_driving else ():
        tables = driving_tables(join.node.this)
        are_answers = bool(tables) and all(table in probe.answers for table in tables)
        if join.is_plain and not join.node.side and not are_answers and (finding := _check_join(probe, join)):
            yield finding


def _check_join(probe: Probe, join: Join) -> Finding | None:
    if not (purpose := Purpose(probe, join)).links:
        return None
    rows = _rows_that_should_survive(join)
    # As written first: in a sound model that is the only query.
    if not probe.has_any(_unmatched(join, rows, purpose.links, join.node.this)):
        return None
    total = probe.count(rows)
    try:
        loss, doubt = _judge(probe, purpose, rows, total)
    except WarehouseError:
        if not has_filter(join.node.this):
            raise
        # Its filter keeps values from a cast that would fail on them.
        loss, doubt = _loss(probe, join, rows, purpose.links, join.node.this), _FILTERED
    if not loss:
        return None
    return probe.finding(
        "join_drops_rows",
        f"The join to {probe.joined(join)} drops {loss.count:,} of {counted(total, 'row')} from {probe.whose(rows)}: "
        f"nothing matches on {' and '.join(map(probe.show, loss.links))}.",
        f"{doubt} A left join would keep them." if doubt else "Use a left join, or fix the data.",
        show_samples("Sample keys", loss.samples),
        join=join,
        counts=(loss.count, total),
        is_warning_only=bool(doubt),
    )


def _judge(probe: Probe, purpose: Purpose, rows: exp.Select, total: int) -> tuple[_Loss | None, str]:
    """What is lost, and why that may be meant."""
    join, intent = purpose.join, purpose.intent(rows)
    if intent == "chooses":
        return None, ""
    right = unfiltered(join.node.this)
    if loss := _loss(probe, join, rows, purpose.key, right):
        return loss, _doubt(probe, purpose, intent, loss, total)
    return (_loss(probe, join, rows, purpose.links, right) if purpose.key != purpose.links else None), _FILTERED


def _loss(probe: Probe, join: Join, rows: exp.Select, links: list[exp.Expr], right: exp.Expr) -> _Loss | None:
    keys, lost = join.left_columns(links), _unmatched(join, rows, links, right)
    commonest = grouped(lost, keys).select("sum(count(*)) over ()").order_by("row_count desc", "key_0")
    samples = probe.rows(commonest.limit(SAMPLES))
    return _Loss(links, lost, int(samples[0][-1]), [row[: len(keys)] for row in samples]) if samples else None


def _doubt(probe: Probe, purpose: Purpose, intent: Intent, loss: _Loss, total: int) -> str:
    """Why the loss may be meant. Empty if there is no reason to think so."""
    is_most = total / 2 < loss.count < total
    if intent == "unknown" or (intent == "may look up" and is_most):
        return _UNKNOWN
    keys = purpose.join.left_columns(loss.links)
    if not probe.has_any(loss.rows.where(*(key.is_(exp.null()).not_() for key in keys))):
        return "Their key is NULL, which refers to nothing, so dropping them may be intended."
    if holders := [name for key in purpose.foreign_keys for name in _holders(probe, key, loss)]:
        return f"Their matches are in {holders[0]}, but an earlier filter removes them, which may be intended."
    return ""


def _holders(probe: Probe, key: Equality, loss: _Loss) -> Iterator[str]:
    """The stored tables that have every missing partner, before a filter takes them out."""
    db = probe.db
    for origin in key.right.origins:
        if origin.is_narrowed and (table := origin.node.relation):
            live = f"where not coalesce({db.column(table, DELETED)}, false)" if DELETED in probe.columns(table) else ""
            held = f"select {db.cast(db.column(table, origin.column), 'text')} as held from {db.name(table)} {live}"
            wanted = probe.sql(loss.rows.select(exp.alias_(exp.cast(key.left.column, "text"), "wanted")))
            if not db.rows(
                f"select 1 from ({wanted}) as lost left join ({held}) as partners on wanted = held"
                " where held is null limit 1"
            ):
                yield origin.node.name
                return


def _rows_that_should_survive(join: Join) -> exp.Select:
    """Those that reach the join and pass every filter that does not need it, on tables joined later too."""
    step, known = join.step, join.earlier
    later: list[exp.Join] = []
    filters = [*step.filters, *(c for other in step.joins[join.index :] if not other.node.side for c in other.on)]
    for other in step.joins[join.index + 1 :]:
        own = [c for c in filters if other.alias in aliases(c) and c not in other.links]
        narrows = own or other.node.kind in ("SEMI", "ANTI") or (not other.node.side and has_filter(other.node.this))
        if narrows and aliases(other.node) <= {*known, other.alias}:
            known, later = {*known, other.alias}, [*later, other.node]
    joins = [*(earlier.node for earlier in step.joins[: join.index]), *later]
    return step.rows(joins, (condition for condition in filters if aliases(condition) <= known))


def _unmatched(join: Join, rows: exp.Select, links: list[exp.Expr], right: exp.Expr) -> exp.Select:
    """Not NOT EXISTS, which Snowflake cannot run on every condition."""
    alias = exp.to_identifier(join.alias, quoted=True)
    marked = exp.select("*", "1 as rowcall_match").from_(right.copy()).subquery(alias.copy())
    left_join = exp.Join(this=marked, on=exp.and_(*links), side="LEFT")
    return rows.join(left_join).where(exp.column("rowcall_match", alias).is_(exp.null()), copy=False)
