"""What the audit finds, as the ledger keeps it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import get_args

from rowcall.config.audit import Check
from rowcall.core.attention import Attention, Severity
from rowcall.core.wording import listed

CHECKS: tuple[str, ...] = get_args(Check)
BLOCKING = frozenset(CHECKS[: CHECKS.index("check_crashed") + 1])
"""The checks whose findings can be errors."""
FEW_ROWS = 100
_FEWEST_TO_FOLD = 5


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
    def is_anomaly(self) -> bool:
        return self.check.endswith("_anomaly")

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


def folded(findings: Iterable[Finding]) -> list[Finding]:
    """Gives one finding in place of several warnings of joins that had only a few rows to go by. It is for showing."""
    findings = list(findings)
    few = [f for f in findings if f.check == "join_never_matches" and 0 < f.total < FEW_ROWS]
    if len(few) < _FEWEST_TO_FOLD:
        return findings
    models = listed(list(dict.fromkeys(finding.subject for finding in few)))
    summary = f"{len(few):,} outer joins match no row, in {models}. Each had fewer than {FEW_ROWS} rows to match."
    advice = "Their sources are nearly empty, which is the likely cause. Each is checked again when it has more rows."
    each = " ".join(f"In {finding.subject}: {finding.summary}" for finding in few)
    one = Finding("", "join_never_matches", "nearly empty sources", summary, advice, each)
    return in_order([*(finding for finding in findings if finding not in few), one])


def by_check(findings: Iterable[Finding]) -> list[list[Finding]]:
    """In groups of one severity and one check, errors first."""
    return [list(group) for _, group in groupby(in_order(findings), lambda f: (f.is_error, f.check))]
