"""What the audit finds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

SEVERITIES = {
    "join_drops_rows": "error",
    "join_multiplies_rows": "error",
    "join_never_matches": "warning",
    "join_on_constant": "warning",
    "cast_loses_values": "warning",
    "unused_model": "warning",
    "source_not_loaded": "warning",
    "unreachable_dimension": "warning",
    "not_checked": "warning",
}
SAMPLES = 5
_SAMPLE_LENGTH = 60


@dataclass(frozen=True)
class Finding:
    node_id: str
    check: str
    subject: str
    summary: str
    """Safe to log."""
    advice: str
    """Safe to log."""
    samples: str = ""
    """Row values, which never go to Prefect."""

    @property
    def severity(self) -> str:
        return SEVERITIES[self.check]

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def message(self) -> str:
        """For the user's own eyes."""
        return " ".join(filter(None, (self.summary, self.samples, self.advice)))


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Errors first."""
    return sorted(findings, key=lambda f: (not f.is_error, list(SEVERITIES).index(f.check), f.subject, f.summary))


def how_to_allow(check: str) -> str:
    return f"If that is meant, say so in the model: {{{{ config(meta={{'rowcall': {{'allow': ['{check}']}}}}) }}}}"


def show_samples(title: str, rows: Iterable[Sequence[object]]) -> str:
    def show(value: object) -> str:
        text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
        return text if len(text) <= _SAMPLE_LENGTH else f"{text[:_SAMPLE_LENGTH]}..."

    shown = [show(row[0]) if len(row) == 1 else f"({', '.join(map(show, row))})" for row in rows]
    return f"{title}: {', '.join(shown)}."
