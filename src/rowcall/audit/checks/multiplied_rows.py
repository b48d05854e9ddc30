"""join_multiplies_rows: names the join that makes a tested key repeat. It asks only once that test has not passed."""

from collections.abc import Iterator

from sqlglot import exp

from rowcall.audit.probe import Probe, grouped
from rowcall.audit.steps import Key, Step
from rowcall.audit.wording import SAMPLES, show_samples
from rowcall.core.wording import counted
from rowcall.ledger.findings import Finding
from rowcall.lineage.tree import aliases


def check(probe: Probe, step: Step) -> Iterator[Finding]:
    if not probe.has_repeated_key or not step.is_driving:
        return
    for join in step.joins:
        for key in step.keys:
            used = {alias for part in key for alias in aliases(part)}
            if not used or not used <= join.earlier:
                continue
            before, (after, samples) = (
                _repeats(probe, step, key, join.index)[0],
                _repeats(probe, step, key, join.index + 1),
            )
            if after > before and _survive(probe, step, key):
                rows, joined = step.rows_before(join.index), probe.joined(join)
                total = probe.count(rows)
                yield probe.finding(
                    "join_multiplies_rows",
                    f"The join to {joined} adds {counted(after - before, 'row')} to the {total:,} from "
                    f"{probe.whose(rows)}, though the model is tested to have one for each "
                    f"{', '.join(map(probe.show, key))}.",
                    f"Join on all of the key of {joined}, or reduce it to one row for each first.",
                    show_samples("Sample keys", samples),
                    join=join,
                    counts=(after - before, total),
                )
                break


def _repeats(probe: Probe, step: Step, key: Key, joins: int) -> tuple[int, list[tuple[object, ...]]]:
    """How many rows too many there are after so many joins, and some of their keys."""
    repeated = grouped(step.rows_before(joins), key).having("count(*) > 1").select("sum(count(*) - 1) over ()")
    rows = probe.rows(repeated.order_by("row_count desc", "key_0").limit(SAMPLES))
    return int(rows[0][-1]) if rows else 0, [row[: len(key)] for row in rows]


def _survive(probe: Probe, step: Step, key: Key) -> bool:
    """A later filter, or DISTINCT, may take the repeats out again."""
    if not (distinct := step.select.args.get("distinct")):
        return bool(_repeats(probe, step, key, len(step.joins))[0])
    rows = step.rows_before(len(step.joins))
    kept = rows.select(*(column.copy() for column in step.select.selects))
    kept.set("distinct", distinct.copy())
    counts = [probe.count(exp.Select().from_(query.subquery("kept"))) for query in (kept, grouped(rows, key))]
    return counts[0] > counts[1]
