"""Brings the lakehouse to what the warehouse holds. While nothing is due, it imports no SDK and asks no store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING
from uuid import uuid4

from rowcall.config.project import Project
from rowcall.core.checks import ProblemsAndNote
from rowcall.core.errors import RowcallError
from rowcall.core.extras import require_extra
from rowcall.core.locks import file_lock
from rowcall.lakehouse.report import LakehouseReport
from rowcall.lakehouse.scan import Scan, Table
from rowcall.lakehouse.stores import open_store
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import read_outage, set_outage
from rowcall.ledger.state import get_state

if TYPE_CHECKING:
    from rowcall.lakehouse.writer import DeltaWriter


def update_lakehouse(project: Project, *, check: bool = False) -> LakehouseReport:
    """Writes what has changed. With `check`, it also looks at every other table's files, and deletes old ones.

    It raises if the store cannot be reached. Any other problem stops only its own table.
    """
    if not (project.lakehouse and (url := project.lakehouse.url)):
        return LakehouseReport()
    with _work(project, check) as (tables, outage):
        if not (tables or outage):
            return LakehouseReport(url)
        try:
            report = _open_writer(project, check).write(tables)
        except RowcallError as error:
            with open_warehouse(project).write() as db:
                set_outage(db, str(error))
            raise
        if outage:
            with open_warehouse(project).write() as db:
                set_outage(db, None)
        return report


def report_if_up_to_date(project: Project, *, check: bool = False) -> LakehouseReport | None:
    """Gives the report of an update that has no table to write, or None if one must run."""
    if not (project.lakehouse and (url := project.lakehouse.url)):
        return LakehouseReport()
    with _work(project, check) as (tables, outage):
        if outage or any(table.is_due for table in tables):
            return None
        return LakehouseReport(url) if not tables or _open_writer(project, check).are_intact(tables) else None


@contextmanager
def _work(project: Project, check: bool) -> Iterator[tuple[list[Table], str | None]]:
    """Takes this machine's turn. Gives the tables to look at, and why the last run could not reach the store."""
    assert project.lakehouse
    with file_lock(project.state_dir / "lakehouse" / f"{project.target}.lock", "Waiting for another run's uploads"):
        with open_warehouse(project).read() as db:
            tables, outage = Scan.of(db, project.lakehouse).tables.values(), read_outage(db)
        yield [table for table in tables if check or table.is_due], outage


def _open_writer(project: Project, check: bool) -> "DeltaWriter":
    require_extra("A lakehouse", "delta", "deltalake")
    from rowcall.lakehouse.writer import DeltaWriter

    assert project.lakehouse
    warehouse = open_warehouse(project)
    with warehouse.read() as db:
        owner = str(get_state(db, "id"))
    scratch = project.state_dir / "lakehouse" / project.target
    return DeltaWriter(warehouse, open_store(project), project.lakehouse, owner, scratch, check=check)


def check_lakehouse(project: Project) -> ProblemsAndNote:
    """Lists, writes and deletes, as a run does."""
    require_extra("A lakehouse", "delta", "deltalake")
    store, name = open_store(project), f"_rowcall-check-{uuid4().hex}"
    store.connect()
    with NamedTemporaryFile(prefix="rowcall-") as empty:
        store.put(name, Path(empty.name))
    store.delete([name])
    return [], store.for_databricks()
