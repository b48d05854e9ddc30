"""Hands out sessions on a DuckDB file. One process may have it open to write, or any number to read."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from rowcall.config.project import Project
from rowcall.config.warehouse import DuckDBSettings
from rowcall.core.digest import digest
from rowcall.core.errors import Message, RowcallError
from rowcall.core.locks import file_lock
from rowcall.dbt_project.profile import DbtProfile, without_secrets
from rowcall.warehouse.duckdb.change_token import WriteMark, wal_of
from rowcall.warehouse.duckdb.file_locks import read_note, take_lock, thread_lock
from rowcall.warehouse.duckdb.file_session import FileSession, connect
from rowcall.warehouse.duckdb.generations import Generations
from rowcall.warehouse.duckdb.statements import only_reads
from rowcall.warehouse.duckdb.torn_write import MetadataCopy
from rowcall.warehouse.interface import LedgerHooks, Session, Warehouse, WarehouseError


class DuckDBWarehouse(Warehouse):
    capabilities = FileSession.capabilities

    def __init__(self, path: Path, ledger: LedgerHooks, project: Project | None = None) -> None:
        """Without `project`, it has the default settings."""
        self.path, self._ledger, self._project = path, ledger, project

    @classmethod
    def of(cls, project: Project, ledger: LedgerHooks) -> "DuckDBWarehouse":
        assert isinstance(project.warehouse, DuckDBSettings)
        return cls(project.root / project.warehouse.folder / project.warehouse.path.expanduser(), ledger, project)

    @property
    def repaired(self) -> Path:
        """A repaired file, on its way to take this one's place."""
        return Path(f"{self.path.resolve()}.repaired")

    @property
    def database(self) -> str:
        """The file's, even if the profile's `database` names an attached one."""
        return self.path.resolve().name.lstrip(".").split(".")[0].lower()

    @property
    def metadata_copy(self) -> Path:
        return self._own_file("metadata")

    def _own_file(self, ending: str) -> Path:
        """Beside the warehouse, unless that is in a folder of an adopted project's team, where git would find it."""
        place, project = self.path.resolve(), self._project
        if project and not project.has_rowcall_layout and not place.is_relative_to(project.state_dir):
            place = project.state_dir / "duckdb" / f"{digest(os.path.relpath(place, project.root))[:8]}-{place.name}"
        return Path(f"{place}.{ending}")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The write lock. Readers of other processes do not take it, and so never wait for a run that itself waits."""
        waiting = "Waiting for another run to finish with the warehouse"
        with file_lock(self._own_file("lock"), waiting), thread_lock(self.path):
            yield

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

    def dbt_profile(self) -> DbtProfile:
        return without_secrets(self._output())

    def lend_to_dbt(self, session: Session) -> AbstractContextManager[None]:
        assert isinstance(session, FileSession)
        return session.lend()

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
        copy, mark = MetadataCopy(place, file, self.metadata_copy), WriteMark(place, self._own_file("mark"))
        after_kill = self._own_file("in-use").exists()  # It is still there if the last writer's process died.
        return FileSession(self._output(), dbt_dir, copy, mark, after_kill=after_kill, read_only=read_only)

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
