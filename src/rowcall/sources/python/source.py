"""A Python function, or the dlt source that it returns, as a source."""

import os
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path, PurePath

from rowcall.config.project import Project
from rowcall.config.python import PythonSource
from rowcall.core.attention import Attention
from rowcall.core.checks import CheckResult, ProblemsAndNote, run_check
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import SettingsError
from rowcall.core.names import HISTORY_SUFFIX, LINE, data_columns
from rowcall.core.relation import Relation
from rowcall.ledger.connect import open_landing
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.python_sources import read_progress
from rowcall.ledger.tables import TableState, history_table, read_tables
from rowcall.raw.history import history_key
from rowcall.sources.interface import DueLoad, Source, SourcesStatus, TableOrigin, due_moves
from rowcall.sources.proposal import Proposal
from rowcall.sources.python.start import misplaced_tables
from rowcall.sources.verification import VerifyReport
from rowcall.warehouse.interface import Session


class Python(Source[PythonSource]):
    task_name = "load rows"

    @property
    def slow_imports(self) -> list[str]:
        return ["rowcall.sources.python.load"]

    @classmethod
    def propose(cls, project: Project, name: str, url: str, credentials: str | None) -> Proposal:
        from rowcall.sources.python.propose import propose

        if credentials:
            raise SettingsError(
                "A function reads its own credentials, from the environment. Leave `--credentials` out."
            )
        file, function = PythonSource(python=url).function
        if Path(file).is_file():  # It is named from the current folder, and rowcall.yml names it from its own.
            file = PurePath(os.path.relpath(Path(file).resolve(), project.root))
        return propose(project, name, PythonSource(python=f"{file.as_posix()}:{function}"), is_new=True)

    def is_at(self, url: str) -> bool:
        return self.settings.python in (url, f"{url}:read")

    @property
    def lists_its_tables(self) -> bool:
        return False

    def propose_more(self) -> Proposal:
        from rowcall.sources.python.propose import propose

        if not self.settings.is_on:
            raise SettingsError(f"{self.name} is switched off: its `python` is empty.")
        return propose(self.project, self.name, self.settings, is_new=False)

    @property
    def masks_columns(self) -> bool:
        return any(table.masked for table in self.settings.tables.values())

    @property
    def flow(self) -> str:
        return "load_python"

    @property
    def scheduled_every(self) -> timedelta | None:
        return self.settings.poll_every if self.settings.is_on else None

    def load(self, paths: Collection[str] | None = None, resync: Collection[str] | None = None) -> LoadReport:
        from rowcall.sources.python.load import load_python

        if resync:
            raise SettingsError(f"The tables of {self.name} share one state. Run `rowcall resync {self.name}`.")
        return load_python(self.project, self.name, is_resync=resync is not None)

    def report_if_up_to_date(self) -> LoadReport | None:
        return None

    def accept_move(self) -> str:
        raise SettingsError(f"{self.name} has no place that could move. Run `rowcall resync {self.name}`.")

    def due_loads(self) -> list[DueLoad]:
        """Only a call can tell what is new, and it may cost money or take hours."""
        with open_landing(self.project).read() as db:
            moves, known = misplaced_tables(db, self.name, self.settings), read_progress(db, self.name).tables
        names = sorted({*known, *self.settings.tables}) or ["*"]
        reason = f"{self.settings.python} is asked what is new"
        return due_moves(moves) or [DueLoad(self._relation(name), reason) for name in names]

    def verify(self, *, repair: bool = False) -> VerifyReport:
        note = f"{self.name} is not compared. `rowcall resync {self.name}` reads it from its start, and reconciles it."
        return VerifyReport(self.name, notes=(note,))

    def keys(self) -> dict[Relation, tuple[str, ...]]:
        with open_landing(self.project).read() as db:
            known, stored = read_progress(db, self.name).tables, read_tables(db)
        keys = {self._relation(name): table.key for name, table in self.settings.tables.items()}
        keys |= {self._relation(name): tuple(data_columns(table.key)) for name, table in known.items()}
        return keys | {history_table(t): history_key(key) for t, key in keys.items() if history_table(t) in stored}

    def check(self, *, has_warehouse: bool) -> Iterator[CheckResult]:
        yield run_check(self.name, self._check_function)

    def _check_function(self) -> ProblemsAndNote:
        from rowcall.sources.python.propose import sample

        collectors, _ = sample(self.project, self.name, self.settings, seconds=0)
        for rows in collectors:
            rows.batch.close()
        return [], next((f"it gives rows of {c.table.name}" for c in collectors if c.rows_read), "it gives no rows")

    @property
    def how_watched(self) -> str:
        every = self.scheduled_every
        return f"{self.settings.python}, {f'by a schedule, every {every}' if every else 'by the sweep'}"

    @classmethod
    def add_status(cls, db: Session, project: Project, status: SourcesStatus) -> None:
        for name in project.sources_of_kind("python"):
            if problem := read_progress(db.landing, name).problem:
                status.items.append(Attention("error", "source", name, f"The last load of {name} failed: {problem}"))

    @property
    def declared_tables(self) -> set[Relation]:
        return set(map(self._relation, self.settings.tables))

    @property
    def declared_columns(self) -> dict[Relation, dict[str, ColumnType]]:
        tables = ((name, table) for name, table in self.settings.tables.items() if table.columns)
        return {self._relation(name): table.as_stored(table.columns) | {LINE: "integer"} for name, table in tables}

    def may_own(self, table: Relation) -> bool:
        """A schema that is named may hold other tools' tables too."""
        is_listed = table.name.removesuffix(HISTORY_SUFFIX) in self.settings.tables
        return table.schema == self.settings.raw_schema(self.name) and (is_listed or not self.settings.schema_name)

    def origin(self, table: Relation, state: TableState | None) -> TableOrigin | None:
        return self._table_origin(table, state, "Python table", "Python")

    def expected_every(self, table: Relation) -> timedelta | None:
        if table.name.endswith(HISTORY_SUFFIX):
            return None
        return self.settings.table(table.name).expect_every or self.settings.expect_every

    def _relation(self, table: str) -> Relation:
        return Relation(self.settings.raw_schema(self.name), table)
