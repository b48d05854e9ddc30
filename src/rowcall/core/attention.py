"""The one type for anything that a build, `rowcall status`, an alert or the report asks a person to look at."""

from dataclasses import dataclass
from typing import Literal, Self

from rowcall.core.errors import Message, RowcallError, unredacted

Severity = Literal["error", "warning", "note"]
"""An error fails a load or a build. A warning fails only `rowcall status`, and a note needs nobody to act."""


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
    alert: str = ""
    """Set if it can be announced, as the event `rowcall.alert.<alert>`."""

    @classmethod
    def of(cls, severity: Severity, kind: str, subject: str, error: RowcallError, prefix: str = "") -> Self:
        return cls(severity, kind, subject, f"{prefix}{error}", f"{prefix}{error.detail}")

    @classmethod
    def saying(cls, severity: Severity, kind: str, subject: str, text: str, alert: str = "") -> Self:
        """Takes the detail from the text, if that is a `Message`."""
        return cls(severity, kind, subject, str(text), unredacted(text), alert)

    @property
    def text(self) -> Message:
        """The message as a line of a report, which brings its detail for the terminal."""
        return Message(self.message, self.detail)

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}: {self.message}"


class HasAttention:
    """A status, whose items are printed in two lists."""

    items: list[Attention]

    @property
    def attention(self) -> list[str]:
        """What somebody should fix. `rowcall status` exits 1 while there is any."""
        return [item.text for item in self.items if item.severity != "note"]

    @property
    def notes(self) -> list[str]:
        return [item.text for item in self.items if item.severity == "note"]
