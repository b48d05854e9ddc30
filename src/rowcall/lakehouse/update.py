"""Brings the lakehouse to what the warehouse holds. While nothing is due, it imports no SDK and asks no store."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING
from uuid import uuid4

from rowcall.config.lakehouse import LakehouseSettings
from rowcall.config.project import Project
from rowcall.core.checks import ProblemsAndNote
from rowcall.core.errors import RowcallError
from rowcall.core.extras import require_extra
from rowcall.core.locks import file_lock
from rowcall.core.relation import Relation
from rowcall.lakehouse.report import LakehouseReport
from rowcall.lakehouse.scan import Scan, Table
from rowcall.lakehouse.stores import open_store
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import read_entries, read_outage, set_outage
from rowcall.ledger.state import get_state
from rowcall.warehouse.interface import Session

if TYPE_CHECKING:
    from rowcall.lakehouse.writer import DeltaWriter, Sessions


def update_lakehouse(project: Project, *, check: bool = False) -> LakehouseReport:
    """Writes what has changed. With `check`, it also looks at every other table's files, and deletes old ones.

    It raises if the store cannot be reached. Any other problem stops only its own table.
    """
    if not project.lakehouse:
        return LakehouseReport()
    with _turn(project) as lakehouse:
        return lakehouse.update(check=check)


def report_if_up_to_date(project: Project, *, check: bool = False) -> LakehouseReport | None:
    """Gives the report of an update that has no table to write, or None if one must run."""
    if not project.lakehouse:
        return LakehouseReport()
    with _turn(project) as lakehouse:
        return lakehouse.report_if_up_to_date(check=check)


@contextmanager
def _turn(project: Project) -> Iterator["Lakehouse"]:
    """Where dbt reads the Delta tables, they change only under the lock that a build holds."""
    warehouse = open_warehouse(project)
    if warehouse.capabilities.separate_landing:
        with warehouse.write() as db:
            yield Lakehouse.within(db, project)
    else:
        with file_lock(project.state_dir / "lakehouse" / f"{project.target}.lock", "Waiting for another run's uploads"):
            yield Lakehouse(project, warehouse.read, warehouse.write)


@dataclass(frozen=True)
class Lakehouse:
    project: Project
    reading: "Sessions"
    writing: "Sessions"
    registers_in: Session | None = None
    """The session on a warehouse that reads these Delta tables."""

    @classmethod
    def within(cls, db: Session, project: Project) -> "Lakehouse":
        """For a caller that holds the write lock of a warehouse with a `separate_landing`."""
        return cls(project, lambda: nullcontext(db), lambda: nullcontext(db), db)

    def update(self, *, check: bool = False) -> LakehouseReport:
        report = self._write(check)
        if db := self.registers_in:
            written = [entry for entry in read_entries(db) if entry.files and entry.url == self._url]
            store = open_store(self.project)
            db.register({Relation.parse(e.relation): store.below(e.folder).for_databricks() for e in written})
        return report

    def _write(self, check: bool) -> LakehouseReport:
        tables, outage = self._work(check)
        if not (tables or outage):
            return LakehouseReport(self._url)
        try:
            report = self._writer(check).write(tables)
        except RowcallError as error:
            with self.writing() as db:
                set_outage(db, str(error))
            raise
        if outage:
            with self.writing() as db:
                set_outage(db, None)
        return report

    def report_if_up_to_date(self, *, check: bool) -> LakehouseReport | None:
        tables, outage = self._work(check)
        if outage or any(table.is_due for table in tables):
            return None
        return LakehouseReport(self._url) if not tables or self._writer(check).are_intact(tables) else None

    @property
    def _settings(self) -> LakehouseSettings:
        assert self.project.lakehouse
        return self.project.lakehouse

    @property
    def _url(self) -> str:
        return self._settings.url or ""

    def _work(self, check: bool) -> tuple[list[Table], str | None]:
        """Gives the tables to look at, and why the last run could not reach the store."""
        with self.reading() as db:
            tables = Scan.of(db, self._settings).tables.values()
            return [table for table in tables if check or table.is_due], read_outage(db)

    def _writer(self, check: bool) -> "DeltaWriter":
        require_extra("A lakehouse", "delta", "deltalake")
        from rowcall.lakehouse.writer import DeltaWriter

        with self.reading() as db:
            owner = str(get_state(db, "id"))
        scratch = self.project.state_dir / "lakehouse" / self.project.target
        return DeltaWriter(self.writing, open_store(self.project), self._settings, owner, scratch, check=check)


def check_lakehouse(project: Project) -> ProblemsAndNote:
    """Lists, writes and deletes, as a run does."""
    require_extra("A lakehouse", "delta", "deltalake")
    store, name = open_store(project), f"_rowcall-check-{uuid4().hex}"
    store.connect()
    with NamedTemporaryFile(prefix="rowcall-") as empty:
        store.put(name, Path(empty.name))
    store.delete([name])
    return [], store.for_databricks()
