"""What sources say of themselves, beyond the counts of their tables."""

from dataclasses import dataclass, field

from rowcall.core.attention import Attention, HasAttention


@dataclass(frozen=True)
class RefusedFile:
    file: str
    reason: str


@dataclass(frozen=True)
class UnmatchedFile:
    source: str
    file: str


@dataclass(frozen=True)
class SlotStatus:
    source: str
    slot: str
    summary: str
    lag_bytes: int | None = None
    """The WAL written since the slot's position, by any table of any database."""
    retained_bytes: int | None = None
    problem: str | None = None
    retains_too_much: bool = False
    table_problems: tuple[str, ...] = ()
    """As the last sync found them."""
    left_out: tuple[str, ...] = ()
    """The tables in its schemas that `tables` does not name."""

    @property
    def attention(self) -> list[Attention]:
        alert = "wal-retained" if self.retains_too_much else ""
        own = [Attention.saying("error", "slot", self.source, self.problem, alert)] if self.problem else []
        return own + [Attention("error", "source", self.source, f"{self.source}: {p}") for p in self.table_problems]


@dataclass
class SourcesStatus(HasAttention):
    """Each kind of source adds its part."""

    items: list[Attention] = field(default_factory=list)
    refused_files: dict[tuple[str, str], list[RefusedFile]] = field(default_factory=dict)
    """By source and table."""
    unmatched_files: list[UnmatchedFile] = field(default_factory=list)
    slots: list[SlotStatus] = field(default_factory=list)
