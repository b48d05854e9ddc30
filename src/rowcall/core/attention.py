"""The one type for anything that a build, `rowcall status`, an alert or the report asks a person to look at."""

from dataclasses import dataclass
from typing import Literal, Self

from rowcall.core.errors import RowcallError

Severity = Literal["error", "warning", "note"]
"""An error makes the command exit 1. A warning does not, and a note needs nobody to act."""


@dataclass(frozen=True)
class Attention:
    severity: Severity
    kind: str
    """What the subject is: `model`, `test`, `source` and so on."""
    subject: str
    message: str
    """It holds no row value and no secret, so it may be logged."""
    detail: str = ""
    """The unredacted message, for the user's own terminal. It can quote a row."""

    @classmethod
    def of(cls, severity: Severity, kind: str, subject: str, error: RowcallError, prefix: str = "") -> Self:
        return cls(severity, kind, subject, f"{prefix}{error}", f"{prefix}{error.detail}")

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}: {self.message}"
