"""Runs the checks of SQL on one model."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from rowcall.audit.allowances import unknown_joins, wholly_allowed
from rowcall.audit.checks import (
    constant_joins,
    drift,
    dropped_rows,
    idle_joins,
    lossy_casts,
    multiplied_rows,
    narrow_columns,
    unique_keys,
)
from rowcall.audit.probe import Probe
from rowcall.audit.steps import Key, Step, steps_of
from rowcall.core.names import WORK_PREFIX
from rowcall.dbt_project.declared import Declared
from rowcall.ledger.findings import BLOCKING, Finding, in_order
from rowcall.lineage.reading import SURPRISES, Columns, ReadingCrashed, Unreadable, parse, resolve
from rowcall.lineage.tree import EPHEMERAL, sources
from rowcall.warehouse.interface import Session, WarehouseError

_CHECKS: dict[str, Callable[[Probe, Step], Iterator[Finding]]] = {
    "join_drops_rows": dropped_rows.check,
    "join_multiplies_rows": multiplied_rows.check,
    "join_never_matches": idle_joins.check,
    "join_on_constant": constant_joins.check,
    "cast_loses_values": lossy_casts.check,
}
_KEY_CHECKS = {
    "snapshot": ("snapshot_key_repeats", unique_keys.check_snapshot),
    "incremental": ("key_is_null", unique_keys.check_incremental),
}
_ERRORS = _CHECKS.keys() & BLOCKING
_MUST_FINISH = BLOCKING - {drift.NAME, narrow_columns.NAME}


def audit_model(probe: Probe, sql: str, declared: Declared) -> list[Finding]:
    """A table or view with no join and no defensive cast costs no query."""
    findings = _check_sql(probe, sql, declared)
    kind = "snapshot" if probe.node.kind == "snapshot" else probe.node.materialized
    if declared.unique_key and kind in _KEY_CHECKS:
        name, check = _KEY_CHECKS[kind]
        findings += _run(probe, declared, name, lambda: check(probe, sql, _unique_key(probe, declared)))
    if probe.node.is_stateful and probe.node.relation and not declared.has_contract:  # A contract's types are meant.
        findings += _run(probe, declared, narrow_columns.NAME, lambda: narrow_columns.check(probe, sql))
    gaps = [finding for finding in findings if finding.check in ("check_crashed", "not_checked")]
    return [*dict.fromkeys(finding for finding in findings if finding not in gaps), *in_order(gaps)[:1]]


def compare_with_full_refresh(probe: Probe, sql: str, declared: Declared) -> list[Finding]:
    """A full refresh that fails says nothing against the stored rows, so that is no error."""
    return _run(probe, declared, drift.NAME, lambda: drift.check(probe, sql, _unique_key(probe, declared)))


def _check_sql(probe: Probe, sql: str, declared: Declared) -> list[Finding]:
    dialect, may_have_errors = probe.db.dialect, True
    try:
        tree = parse(sql, dialect)
        may_have_errors = tree.find(exp.Join) is not None and not wholly_allowed(declared.allowances) >= _ERRORS
        if not any(isinstance(n, exp.Join) or lossy_casts.is_defensive(n, dialect) for n in tree.walk()):
            return list(unknown_joins(probe.node, declared.allowances, []))
        query = resolve(tree, probe.db, probe.columns)
        if any(_hides_columns(select) and select.find(exp.Join) for select in query.find_all(exp.Select)):
            raise Unreadable("it is not known which columns a `*` stands for")
        keys = [key for found in declared.keys if (key := _key(found.columns, query, dialect))]
        steps = list(steps_of(query, keys, _own_cte(probe, query)))
        joins = [probe.join_names(join) for step in steps for join in step.joins]
    except ReadingCrashed as error:
        return [_crashed(probe, declared, "reading its SQL failed", error.quoted, may_have_errors)]
    except Unreadable as error:
        return [not_checked(probe, str(error), error.quoted)]
    except SURPRISES as error:
        return [_crashed(probe, declared, "reading its SQL failed", repr(error), may_have_errors)]
    findings = list(unknown_joins(probe.node, declared.allowances, joins))
    for name, check in _CHECKS.items():
        for step in steps:
            findings += _run(probe, declared, name, partial(check, probe, step))
    return findings


def _run(probe: Probe, declared: Declared, name: str, check: Callable[[], Iterator[Finding]]) -> list[Finding]:
    findings = []
    try:
        for finding in check() if name not in wholly_allowed(declared.allowances) else ():
            findings.append(finding)  # Those before an error stand.
    except WarehouseError as error:
        detail = error.detail.splitlines()[0]
        findings.append(_crashed(probe, declared, f"the query for {name} failed", detail, name in _MUST_FINISH))
    except SURPRISES as error:
        findings.append(_crashed(probe, declared, f"{name} failed", repr(error), name in _MUST_FINISH))
    return findings


def _crashed(probe: Probe, declared: Declared, why: str, detail: str, may_hide_an_error: bool) -> Finding:
    """A check that could have held the model back, and did not finish, has not passed."""
    if not may_hide_an_error or "not_checked" in wholly_allowed(declared.allowances):
        return not_checked(probe, why, detail)
    advice = "The next build tries again. An allowance lets the model through unchecked."
    return probe.finding("check_crashed", f"The model could not be checked: {why}.", advice, _at_home(detail))


def not_checked(probe: Probe, why: str, detail: str = "") -> Finding:
    """`detail` can quote a row, so it is kept with the samples."""
    summary = f"The model was not checked: {why}."
    return probe.finding("not_checked", summary, "Its rows are not followed.", _at_home(detail))


def _at_home(detail: str) -> str:
    """The warehouse's own words name working copies, which the user does not know."""
    return re.sub(WORK_PREFIX, "", detail, flags=re.IGNORECASE)


def _unique_key(probe: Probe, declared: Declared) -> list[str]:
    """One text can list several columns."""
    dialect = probe.db.dialect
    selects = (sqlglot.parse_one(f"select {key}", read=dialect) for key in declared.unique_key)
    return [part.sql(dialect) for select in selects for part in select.expressions]


def _hides_columns(select: exp.Select) -> bool:
    """Then a filter could not be followed down to a join, and what it takes out would read as lost."""
    return any(column.is_star or isinstance(column.unalias(), exp.Columns) for column in select.selects)


def _own_cte(probe: Probe, query: exp.Query) -> str | None:
    """Taken from one of its readers, an ephemeral model's SQL is its own CTE, and a SELECT of that."""
    if probe.node.materialized != "ephemeral" or not isinstance(query, exp.Select) or query.args.get("joins"):
        return None
    parents = {EPHEMERAL + probe.graph.nodes[id].name.lower() for id in probe.node.parents}
    names = (str(source.meta.get("cte")) for source in sources(query).values())
    return next((name for name in names if name.startswith(EPHEMERAL) and name not in parents), None)


def _key(parts: Sequence[str], query: exp.Query, dialect: str) -> Key | None:
    outputs = {name.lower(): name for name in query.named_selects}
    try:
        key = tuple(exp.paren(sqlglot.parse_one(part, read=dialect)) for part in parts)
        for column in [column for part in key for column in part.find_all(exp.Column)]:
            column.replace(exp.column(outputs[column.name.lower()], "model", quoted=True))
    except (SqlglotError, KeyError):
        return None
    return tuple(part.this for part in key)


def read_query(db: Session, columns: Columns, sql: str) -> exp.Query | None:
    """None where it cannot be followed, which that model's own audit reports."""
    try:
        return resolve(parse(sql, db.dialect), db, columns)
    except Unreadable:
        return None
