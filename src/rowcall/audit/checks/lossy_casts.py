"""cast_loses_values: values that go into a TRY_ cast and come out as NULL. Blank text is no value."""

from collections.abc import Iterator

from sqlglot import exp

from rowcall.audit.probe import Probe, grouped, named
from rowcall.audit.steps import Step
from rowcall.audit.wording import SAMPLES, show_samples
from rowcall.core.wording import counted
from rowcall.ledger.findings import Finding
from rowcall.lineage.tree import spans_rows


def is_defensive(node: exp.Expr, dialect: str) -> bool:
    """Each dialect has its own functions, and sqlglot its own ways to mark them. All are spelled TRY."""
    may_be = (
        isinstance(node, exp.TryCast | exp.Try | exp.Anonymous) or node.args.get("safe") or "Try" in type(node).__name__
    )
    return bool(may_be) and isinstance(node, exp.Func) and node.sql(dialect).upper().startswith(("TRY_", "TRY("))


def check(probe: Probe, step: Step) -> Iterator[Finding]:
    dialect = probe.db.dialect
    casts: dict[exp.Expr, tuple[str, exp.Expr]] = {}
    for column in step.select.selects:
        for node in column.walk(prune=lambda node: isinstance(node, exp.Query | exp.Predicate)):
            if is_defensive(node, dialect) and (value := _value(node)) and not _is_sought(node, step):
                casts.setdefault(_lost(node, value), (column.alias_or_name.lower(), value))
    if not casts:
        return
    # A filter on the cast's own result would hide just what is looked for.
    filters = [f for f in step.filters if not any(is_defensive(node, dialect) for node in f.walk())]
    looked_at = step.rows([join.node for join in step.joins], filters)
    rows = looked_at.select(*named(casts, "lost"))
    if not step.select.args.get("group") and (qualify := step.select.args.get("qualify")):
        rows.set("qualify", qualify.copy())
    losses = exp.Select().from_(rows.subquery("losses"))
    [(total, *counts)] = probe.rows(losses.select("count(*)", *(f"count(lost_{index})" for index in range(len(casts)))))
    for index, ((name, value), count) in enumerate(zip(casts.values(), counts, strict=True)):
        if count:
            lost = exp.column(f"lost_{index}")
            commonest = grouped(losses.where(lost.is_(exp.null()).not_()), [lost]).order_by("row_count desc", "key_0")
            origin = next((column.name.lower() for column in value.find_all(exp.Column)), name)
            yield probe.finding(
                "cast_loses_values",
                f"The cast for {name} turns {counted(count, 'value')} of {origin} into NULL, "
                f"in {counted(total, 'row')} from {probe.whose(looked_at)}.",
                "Fix them at the source, or handle their format before the cast.",
                show_samples("Examples", (row[:1] for row in probe.rows(commonest.limit(SAMPLES)))),
                counts=(count, total),
            )


def _value(cast: exp.Expr) -> exp.Expr | None:
    """What goes in."""
    value = cast.expressions[0] if isinstance(cast, exp.Anonymous) and cast.expressions else cast.this
    if isinstance(cast, exp.Try):
        value = value.this if isinstance(value, exp.Cast | exp.StrToTime) else None
    return value if isinstance(value, exp.Expr) and value.find(exp.Column) and not spans_rows(value) else None


def _is_sought(cast: exp.Expr, step: Step) -> bool:
    """The step keeps just the rows where it fails, as a model of rejects does."""
    return any(isinstance(f, exp.Is) and not f.args.get("negate") and f.this.unnest() == cast for f in step.filters)


def _lost(cast: exp.Expr, value: exp.Expr) -> exp.Expr:
    """The value as text where it is lost, and otherwise NULL."""
    text = exp.cast(value, "text")
    conditions: list[exp.Expr] = [exp.func("trim", text).neq("")]
    inputs, attempts, node = set(value.find_all(exp.Column)), [cast], cast
    while (parent := node.parent) and not isinstance(parent, exp.Select):
        if isinstance(parent, exp.Coalesce):
            # Another format may take the value. A default does not: it only hides the loss.
            parts = [parent.this, *parent.expressions]
            attempts = [p for p in parts if inputs & set(p.find_all(exp.Column)) and not spans_rows(p)] or attempts
        elif isinstance(parent, exp.Case | exp.If) and parent.arg_key != "ifs" and not spans_rows(parent):
            conditions.append(_reaches(parent, node))
        elif isinstance(parent, exp.Filter):
            conditions.append(parent.expression.this)
        node = parent
    conditions += [attempt.is_(exp.null()) for attempt in attempts]
    return exp.case().when(exp.and_(*conditions), text)


def _reaches(choice: exp.Expr, branch: exp.Expr) -> exp.Expr:
    """True for the rows that take this branch of a CASE or an IF."""
    test = choice.copy()
    if isinstance(test, exp.Case):
        for original, arm in zip(choice.args["ifs"], test.args["ifs"], strict=True):
            arm.set("true", exp.convert(original is branch))
        test.set("default", exp.convert(choice.args.get("default") is branch))
    else:
        for side in ("true", "false"):
            test.set(side, exp.convert(choice.args.get(side) is branch))
    return test
