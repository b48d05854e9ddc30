"""Where the lakehouse stands, from the ledger."""

from dataclasses import dataclass
from datetime import datetime

from rowcall.lakehouse.survey import Survey
from rowcall.ledger.lakehouse import read_outage
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class LakehouseStatus:
    url: str
    tables: int
    behind: list[str]
    """The tables that have changed since they were written."""
    left_out: list[str]
    written_at: datetime | None
    problems: list[str]


def lakehouse_status(db: Session, url: str) -> LakehouseStatus:
    survey, outage = Survey(db, url), read_outage(db)
    entries = [table.entry for table in survey.tables.values()]
    return LakehouseStatus(
        url=url,
        tables=sum(table.kind != "gone" for table in survey.tables.values()),
        behind=[table.entry.relation for table in survey.tables.values() if table.is_due],
        left_out=survey.left_out,
        written_at=max((entry.written_at for entry in entries if entry.written_at), default=None),
        problems=[
            *([f"The lakehouse cannot be written: {outage}"] if outage else []),
            *(entry.problem for entry in entries if entry.problem),
        ],
    )
