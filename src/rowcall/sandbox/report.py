"""What a sandbox found."""

from dataclasses import dataclass, field
from typing import Literal

from rowcall.core.attention import Attention
from rowcall.ledger.findings import Finding
from rowcall.transform.diff import Diff

ModelStatus = Literal["new", "changed", "unchanged", "passed", "failed", "skipped"]
"""`passed` is for a model that is not compared. `failed` is the model, a test of it or its audit."""


@dataclass(frozen=True)
class ModelResult:
    name: str
    status: ModelStatus
    is_edited: bool
    diff: Diff | None = None
    exposures: tuple[str, ...] = ()
    """Those that rest on it."""


@dataclass(frozen=True)
class SandboxReport:
    name: str
    is_empty: bool
    models: list[ModelResult] = field(default_factory=list)
    tests_passed: int = 0
    errors: list[Attention] = field(default_factory=list)
    warnings: list[Attention] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def has_passed(self) -> bool:
        return not self.errors and not any(finding.is_error for finding in self.findings)
