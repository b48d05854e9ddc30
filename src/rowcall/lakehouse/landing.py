"""Brings raw and enriched tables to a warehouse that has a `separate_landing`, before anything there reads them.

Delta commits one table at a time. So all that has changed is written while loads wait, and unless all of it has
arrived, nothing is built.
"""

from rowcall.config.project import Project
from rowcall.core.errors import Message, RowcallError, SettingsError, unredacted
from rowcall.core.wording import listed
from rowcall.lakehouse.update import Lakehouse
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.tables import external_tables, read_tables
from rowcall.warehouse.interface import Session

NO_LAKEHOUSE = (
    "What Rowcall loads or enriches reaches this warehouse as Delta tables, and the target has no place for them. "
    "Give it one that the warehouse may read, such as `lakehouse: {url: s3://bucket/lake}`."
)


def land(db: Session, project: Project) -> None:
    """`db` holds the write lock. It raises unless the warehouse then has every table as the landing has it."""
    if not db.capabilities.separate_landing or project.sandbox:  # A sandbox reads production's.
        return
    if not project.lakehouse:
        if tables := sorted(read_tables(db).keys() - external_tables(db)):
            raise SettingsError(f"{listed(list(map(str, tables)))} cannot be read by dbt. {NO_LAKEHOUSE}")
        return
    report = Lakehouse.within(db, project).update()
    if problems := [*report.failures, *report.waiting]:
        start = "Not all raw tables have reached the lakehouse, so nothing was built from them. "
        raise RowcallError(Message(start + " ".join(problems), start + " ".join(map(unredacted, problems))))


def land_now(project: Project) -> None:
    """For a caller that holds no session, and is about to read raw tables in the warehouse."""
    if (warehouse := open_warehouse(project)).capabilities.separate_landing:
        with warehouse.write() as db:
            land(db, project)
