"""Hands out sessions on a DuckDB file. One process may have it open to write, or any number to read."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from rowcall.config.project import Project
from rowcall.config.warehouse import DuckDBSettings
from rowcall.core.errors import Message, RowcallError
from rowcall.core.relation import Relation
from rowcall.dbt_project.profile import DbtProfile, without_secrets
from rowcall.warehouse.damage import Salvage
from rowcall.warehouse.duckdb.file_locks import read_note, take_lock, thread_lock
from rowcall.warehouse.duckdb.file_session import FileSession, connect
from rowcall.warehouse.duckdb.files import ChangeToken, WarehouseFiles, wal_of
from rowcall.warehouse.duckdb.generations import Generations
from rowcall.warehouse.duckdb.salvage import rewrite, salvage
from rowcall.warehouse.duckdb.sandbox import DuckDBSandboxes
from rowcall.warehouse.duckdb.statements import only_reads
from rowcall.warehouse.duckdb.torn_write import MetadataCopy
from rowcall.warehouse.interface import LedgerHooks, Purge, Session, Warehouse, WarehouseError, WholeSession
from rowcall.warehouse.scratch import Scratch


class DuckDBWarehouse(WarehouseFiles, Warehouse):
    dialect, capabilities = FileSession.dialect, FileSession.capabilities

    def __init__(self, path: Path, ledger: LedgerHooks, project: Project | None = None) -> None:
        """Without `project`, it has the default settings."""
        super().__init__(path, project)
        self._ledger = ledger

    @classmethod
    def of(cls, project: Project, ledger: LedgerHooks) -> "DuckDBWarehouse":
        assert isinstance(project.warehouse, DuckDBSettings)
        return cls(project.root / project.warehouse.folder / project.warehouse.path.expanduser(), ledger, project)

    @property
    def database(self) -> str:
        """The file's, even if the profile's `database` names an attached one."""
        return self.path.resolve().name.lstrip(".").split(".")[0].lower()

    @property
    def landing(self) -> "DuckDBWarehouse":
        return self

    @contextmanager
    def read(self) -> Iterator[FileSession]:
        """A read-only connection, unless the ledger must be made or migrated, or a profile's plugin must write."""
        if self.path.exists():
            with thread_lock(self.path), self._file(shared=True) as file, ExitStack() as stack:
                try:
                    session = stack.enter_context(closing(self._connect(file, read_only=True)))
                except WarehouseError:
                    if not self._output().get("plugins"):
                        raise
                else:
                    if self._ledger.is_current(session, session.relations()):
                        yield session
                        return
        with self._write(is_recorded=False) as session:
            yield session

    def write(self) -> AbstractContextManager[FileSession]:
        return self._write(is_recorded=True)

    @contextmanager
    def write_by_hand(self) -> Iterator[FileSession]:
        with self._write(is_recorded=False) as session:
            session.keep_order()
            session.read_as_dbt()
            yield session

    def delay(self) -> str | None:
        if not (what := read_note(self._own_file("waiting"))):
            return None
        link = Generations(self.path.resolve()).link
        return f"A run is waiting for {what}. If that is a dashboard or a notebook, point it at {link.name}."

    def only_reads(self, sql: str) -> bool:
        return only_reads(sql)

    def query(self, sql: str) -> pa.Table:
        with self.read() as session:
            session.keep_order()
            session.read_as_dbt()
            return session.arrow(sql)

    def check(self) -> list[str]:
        try:
            with self.write():
                return []
        except RowcallError as error:
            return [Message.of(error)]
        except OSError as error:
            return [f"Cannot write to {self.path.parent}: {error.strerror}. Change its permissions, or `path`."]

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        yield Scratch(DuckDBSettings(type="duckdb"), f"DuckDB {version('duckdb')}")

    def dbt_profile(self) -> DbtProfile:
        return without_secrets(self._output())

    def lend_to_dbt(self, session: Session) -> AbstractContextManager[None]:
        assert isinstance(session, FileSession)
        return session.lend()

    @property
    def sandboxes(self) -> DuckDBSandboxes:
        assert self._project
        return DuckDBSandboxes(self._project, self)

    def purge(self, changed: Collection[Relation]) -> Purge:
        rewrite(self)
        done = [f"{self.path.name} was rewritten, without the bytes of deleted rows."]
        for folder in self.storage_copies():
            shutil.rmtree(folder)
            done.append(f"Deleted {folder.name}, a copy that `rowcall repair` had made.")
        attached = sorted({table.database for table in changed} - {""})
        advice = "Copy it to a new file with DuckDB's COPY FROM DATABASE, and delete the old one."
        left = [f"The attached database {name} has their bytes in free blocks. {advice}" for name in attached]
        return Purge(done, left)

    def salvage(self, reconcile: Callable[[Session, Salvage], None]) -> Salvage | None:
        def with_ledger(db: WholeSession, found: Salvage) -> None:
            self._ledger.open(db)
            reconcile(db, found)

        return salvage(self, with_ledger)

    def storage_files(self) -> set[Path]:
        with self.lock():
            readers = [generation.file for generation in Generations(self.path.resolve()).all()]
        return {self.path.resolve(), self.metadata_copy.resolve(), *readers}

    def _output(self) -> dict[str, Any]:
        """A project in its own layout has the time zone that plain dbt gives it: by default, the machine's."""
        project = self._project
        settings = project.warehouse if project else DuckDBSettings(type="duckdb")
        zone = {"TimeZone": "UTC"} if not project or project.has_rowcall_layout else {}
        return {
            "type": "duckdb",
            "path": str(self.path.resolve()),
            "schema": settings.schema_name,
            "threads": settings.threads,
            **settings.profile,
            "settings": zone | (settings.profile.get("settings") or {}),
        }

    def _connect(self, file: BinaryIO, *, read_only: bool) -> FileSession:
        dbt_dir = self._project.dbt_dir if self._project and self._project.dbt_dir.is_dir() else self.path.parent
        place = self.path.resolve()
        copy, token = MetadataCopy(place, file, self.metadata_copy), ChangeToken(place, self._own_file("mark"))
        session = FileSession(self._output(), dbt_dir, copy, token, read_only=read_only)
        session.open(after_kill=self._own_file("in-use").exists())  # It is still there if the last writer died.
        return session

    @contextmanager
    def _write(self, *, is_recorded: bool) -> Iterator[FileSession]:
        with self.lock(), self._file() as file:
            session, in_use, is_clean = self._connect(file, read_only=False), self._own_file("in-use"), False
            try:
                in_use.touch()
                self._ledger.open(session)
                yield session
                is_clean = True
            finally:
                session.close(is_recorded=is_recorded and is_clean)
                in_use.unlink(missing_ok=True)

    @contextmanager
    def _file(self, *, shared: bool = False) -> Iterator[BinaryIO]:
        """Opens and locks it. `erase` or `repair` may put another file in its place during the wait."""
        if not (shared or self.path.exists()):
            self._create()
        while True:
            with self._open() as file:
                take_lock(file, shared=shared, note=None if shared else self._own_file("waiting"))
                if self.repaired.exists():
                    raise WarehouseError("A repair of the warehouse was cut short. Run `rowcall repair` again.")
                if os.path.samestat(os.fstat(file.fileno()), self.path.stat()):
                    yield file
                    return

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("r+b")
        except OSError as error:
            raise WarehouseError(f"Cannot open the warehouse {self.path}: {error.strerror}. Check `path`.") from None

    def _create(self) -> None:
        """Under another name at first: DuckDB cannot open a file that a kill or a full disk left half made."""
        place = self.path.resolve()
        place.parent.mkdir(parents=True, exist_ok=True)
        new = Path(f"{place}.new")
        for stale in (new, wal_of(place), self.metadata_copy):
            stale.unlink(missing_ok=True)
        connect(new).close()
        new.rename(place)
