"""The ledger's record of the sources, pipelines and models that are paused."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from rowcall.ledger.commands import user_name
from rowcall.ledger.records import read_records, write_records
from rowcall.ledger.state import utc_now
from rowcall.warehouse.interface import Sql

PauseKind = Literal["source", "pipeline", "model"]


@dataclass(frozen=True)
class Pause:
    name: str
    kind: PauseKind
    paused_at: datetime
    paused_by: str
    reason: str

    def __str__(self) -> str:
        why = f" ({self.reason})" if self.reason else ""
        return (
            f"The {self.kind} {self.name} is paused{why}, by {self.paused_by} since "
            f"{self.paused_at:%Y-%m-%d %H:%M} UTC. `rowcall resume {self.name}` ends that."
        )


def read_pauses(db: Sql) -> list[Pause]:
    return read_records(db, "pauses", Pause)


def paused(db: Sql, kind: PauseKind) -> dict[str, Pause]:
    return {pause.name: pause for pause in read_pauses(db) if pause.kind == kind}


def set_paused(db: Sql, kind: PauseKind, name: str, is_paused: bool, reason: str = "") -> None:
    before = read_pauses(db)
    others = [pause for pause in before if (pause.kind, pause.name) != (kind, name)]
    new = [Pause(name, kind, utc_now(), user_name(), reason)] if is_paused else []
    write_records(db, "pauses", "name", before, [*others, *new])
