"""The words that findings share."""

from collections.abc import Iterable, Sequence

from rowcall.config.audit import ANOMALIES
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Node

SAMPLES = 5
_SAMPLE_LENGTH = 60


def how_to_allow(check: str, node: Node, declared: Declared | None, join: str | None = None) -> str:
    """A package's files are not the user's to edit."""
    if (declared and declared.is_of_a_package) or check in ANOMALIES:
        entry = f"model: {node.name}, check: {check}" + (f", join: {join}" if join else "")
        when = "it is usual for this table" if check in ANOMALIES else "that is intended"
        return f"If {when}, say so in rowcall.yml: audit: {{allow: [{{{entry}}}]}}"
    allowance = {"check": check, "join": join} if join else check
    return f"If that is intended, say so in the model: {{{{ config(meta={ {'rowcall': {'allow': [allowance]}} }) }}}}"


def show_samples(title: str, rows: Iterable[Sequence[object]]) -> str:
    def show(value: object) -> str:
        text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
        return text if len(text) <= _SAMPLE_LENGTH else f"{text[:_SAMPLE_LENGTH]}..."

    shown = [show(row[0]) if len(row) == 1 else f"({', '.join(map(show, row))})" for row in rows]
    return f"{title}: {', '.join(shown)}."
