"""join_never_matches: an outer join that adds nothing but NULLs, though both sides have rows."""

from collections.abc import Iterator

from sqlglot import exp

from rowcall.audit.probe import Probe
from rowcall.audit.steps import Join, Step
from rowcall.audit.wording import SAMPLES, show_samples
from rowcall.ledger.findings import FEW_ROWS, Finding
from rowcall.lineage.tree import aliases, driving_tables
from rowcall.warehouse.interface import WarehouseError


def check(probe: Probe, step: Step) -> Iterator[Finding]:
    for join in step.joins:
        if not (join.is_plain and join.node.side and join.links) or _is_anti_join(join):
            continue
        if any(table in probe.answers for table in driving_tables(join.node.this)):
            continue
        everything = step.rows([earlier.node for earlier in step.joins[: join.index]])
        try:
            has_a_match = probe.has_any(join.matched(everything, join.on))
        except WarehouseError:  # The model's own filter may keep rows from a condition that fails on them.
            has_a_match = probe.has_any(join.matched(step.rows_before(join.index), join.on))
        if has_a_match:
            continue
        if not probe.has_any(exp.Select().from_(join.node.this.copy())):
            continue
        keys = join.left_columns(join.links)
        # A condition on the left alone says which rows are meant to match. There may be none.
        meant = step.rows_before(join.index).where(*(c for c in join.on if aliases(c) <= join.earlier))
        if samples := probe.rows(meant.select(*keys).distinct().order_by("1").limit(SAMPLES)):
            tried = probe.count(exp.Select().from_(meant.select("1 as n").limit(FEW_ROWS).subquery("tried")))
            yield probe.finding(
                "join_never_matches",
                f"The {join.node.side.lower()} join to {probe.joined(join)} matches no row on "
                f"{' and '.join(map(probe.show, join.on))}, so it adds only NULLs.",
                "Compare the two sides' columns, types and letter case.",
                show_samples("Sample keys", samples),
                join=join,
                counts=(tried, tried) if tried < FEW_ROWS else (0, 0),
            )


def _is_anti_join(join: Join) -> bool:
    """One that keeps the rows without a partner. For it, no match is good news."""
    having = join.step.select.args.get("having")
    tests = (test for f in join.step.filters for test in f.find_all(exp.Is, exp.Coalesce, exp.NullSafeNEQ))
    accept_null = [test for test in tests if not (test.args.get("negate") or isinstance(test.parent, exp.Not))]
    return any(join.alias in aliases(test) for test in [*accept_null, *filter(None, [having])])
