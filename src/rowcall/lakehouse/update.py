"""Brings the lakehouse to what the warehouse holds. While nothing is due, it imports no SDK and asks no store."""

from pathlib import Path
from tempfile import NamedTemporaryFile
from uuid import uuid4

from rowcall.config.project import Project
from rowcall.core.checks import ProblemsAndNote
from rowcall.core.errors import RowcallError, WorkIsDue
from rowcall.core.extras import require_extra
from rowcall.core.locks import file_lock
from rowcall.lakehouse.report import LakehouseReport
from rowcall.lakehouse.stores import open_store
from rowcall.lakehouse.survey import Survey
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import read_outage, set_outage
from rowcall.ledger.state import get_state


def update_lakehouse(project: Project, *, check: bool = False, only_if_idle: bool = False) -> LakehouseReport:
    """Writes what has changed. With `check`, it also looks at every other table's files, and deletes old ones.

    It raises if the store cannot be reached. Any other problem stops only its own table. With `only_if_idle` it
    raises WorkIsDue where it would write a table.
    """
    if not (project.lakehouse and (url := project.lakehouse.url)):
        return LakehouseReport()
    warehouse = open_warehouse(project)
    with file_lock(project.state_dir / "lakehouse" / f"{project.target}.lock", "Waiting for another run's uploads"):
        with warehouse.read() as db:
            survey, outage, owner = Survey(db, url), read_outage(db), str(get_state(db, "id"))
        tables = [table for table in survey.tables.values() if check or table.is_due]
        if not (tables or outage):
            return LakehouseReport(url)
        if only_if_idle and (outage or any(table.is_due for table in tables)):
            raise WorkIsDue
        try:
            require_extra("A lakehouse", "delta", "deltalake")
            from rowcall.lakehouse.writer import Writer

            report = Writer(project, warehouse, url, owner, check=check, only_if_idle=only_if_idle).write(tables)
        except RowcallError as error:
            with warehouse.write() as db:
                set_outage(db, str(error))
            raise
        if outage:
            with warehouse.write() as db:
                set_outage(db, None)
        return report


def check_lakehouse(project: Project) -> ProblemsAndNote:
    """Lists, writes and deletes, as a run does."""
    require_extra("A lakehouse", "delta", "deltalake")
    store, name = open_store(project), f"_rowcall-check-{uuid4().hex}"
    store.connect()
    with NamedTemporaryFile(prefix="rowcall-") as empty:
        store.put(name, Path(empty.name))
    store.delete([name])
    return [], store.for_databricks()
