"""What the audit finds, as the ledger keeps it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import get_args

from rowcall.config.audit import Check
from rowcall.core.attention import Attention, Severity

CHECKS: tuple[str, ...] = get_args(Check)
BLOCKING = frozenset(CHECKS[: CHECKS.index("check_crashed") + 1])
"""The checks whose findings can be errors."""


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
    is_warning_only: bool = False
    """Though its check can give errors: it may be meant, or it was there when the project was adopted."""
    join_names: tuple[str, ...] = ()
    """What an allowance may call its join. The first tells it from the model's other joins."""
    rows: int = 0
    total: int = 0
    """Where the check counts, it found `rows` of `total`."""

    @property
    def is_error(self) -> bool:
        return self.check in BLOCKING and not self.is_warning_only

    @property
    def severity(self) -> Severity:
        return "error" if self.is_error else "warning"

    @property
    def title(self) -> str:
        return f"{self.check} in {self.subject}"

    @property
    def attention(self) -> Attention:
        return Attention(self.severity, "finding", self.subject, f"{self.title}: {self.summary}")

    @property
    def message(self) -> str:
        """For the user's own eyes."""
        return " ".join(filter(None, (self.summary, self.samples, self.advice)))


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Errors first."""
    return sorted(findings, key=lambda f: (not f.is_error, CHECKS.index(f.check), f.subject, f.summary))


def by_check(findings: Iterable[Finding]) -> list[list[Finding]]:
    """In groups of one severity and one check, errors first."""
    return [list(group) for _, group in groupby(in_order(findings), lambda f: (f.is_error, f.check))]
