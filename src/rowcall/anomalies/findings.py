"""Puts a table's anomalies into words: one finding for each check."""

from collections.abc import Mapping, Sequence
from typing import Any

from rowcall.anomalies.profile import Anomaly, Reading
from rowcall.audit.wording import how_to_allow
from rowcall.core.wording import listed
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Node
from rowcall.ledger.findings import Finding


def worst_by_check(anomalies: Sequence[Anomaly]) -> dict[str, list[Anomaly]]:
    """Gives those of each check that have its highest grade."""
    grades = {each.check: each.grade for each in sorted(anomalies, key=lambda each: each.grade)}
    return {check: [a for a in anomalies if (a.check, a.grade) == (check, grade)] for check, grade in grades.items()}


def finding_of(
    node: Node,
    declared: Declared,
    anomalies: Sequence[Anomaly],
    reading: Reading,
    cause: Mapping[str, Any],
    pipelines: Sequence[str],
) -> Finding:
    """`anomalies` are of one check. `cause` is what has arrived above the table, as `arrivals_since` gives it."""
    first = max(anomalies, key=lambda each: each.rows)
    others = list(dict.fromkeys(each.column for each in anomalies if each.column not in ("", first.column)))
    parts = [
        f"{first.text}.",
        f"The same goes for {listed(others)}." if others else "",
        _origin(anomalies, reading, cause),
    ]
    publish = f"`rowcall publish {pipelines[0] if pipelines else 'PIPELINE'} --reason TEXT`"
    fix = "Deliver it again, or take it back with `rowcall unload`" if cause.get("files") else "Fix it at its source"
    advice = (
        f"{fix}. If it is right, {publish} accepts it as the new normal. {how_to_allow(first.check, node, declared)}"
    )
    rows = sum({each.delivery: each.rows for each in anomalies if each.column == first.column}.values())
    total = reading.rows + (first.rows if first.figure == "loss" else 0)
    return Finding(node.id, first.check, node.name, " ".join(filter(None, parts)), advice, rows=rows, total=total)


def _origin(anomalies: Sequence[Anomaly], reading: Reading, cause: Mapping[str, Any]) -> str:
    names = list(dict.fromkeys(each.delivery for each in anomalies if each.delivery))
    commits = [f"the commits of {source} up to {lsn}" for source, lsn in cause.get("positions", {}).items()]
    if names and reading.has_files:
        return f"It came with {listed(names)}."
    if names:
        return f"It came with {' and '.join(commits) or 'the rows'}, loaded at {listed(names)} UTC."
    files = [listed(cause["files"], of=cause["file_count"])] if cause.get("files") else []
    return f"It came with {' and '.join([*files, *commits])}." if files or commits else ""
