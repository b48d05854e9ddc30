"""A session on a DuckDB file, whose database instance dbt shares."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from rowcall.core.redact import shows_damage, with_detail
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.duckdb import readers_file
from rowcall.warehouse.duckdb.dialect import literal
from rowcall.warehouse.duckdb.file_locks import once_unlocked, take_lock
from rowcall.warehouse.duckdb.files import ChangeToken, wal_of
from rowcall.warehouse.duckdb.generations import Generations
from rowcall.warehouse.duckdb.session import DuckDBSession
from rowcall.warehouse.duckdb.torn_write import MetadataCopy
from rowcall.warehouse.interface import Capabilities, Published, WarehouseError

if TYPE_CHECKING:
    from rowcall.dbt_project.duckdb_adapter import SessionEnvironment

_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False}
_SETTINGS = "set TimeZone = 'UTC'; set enable_progress_bar = false; set preserve_insertion_order = false"
_SET_UP_BY_DBT = ("attach", "extensions", "filesystems", "plugins", "secrets", "use_credential_provider")
_NEVER = "1000TB"
_WORTH_A_CHECKPOINT = 256 << 10
"""A hundred small tables take this much of the log, and a block each of the file."""


class FileSession(DuckDBSession):
    """Any statement may end in a checkpoint, so the copy of the metadata is brought up to date before each."""

    capabilities = Capabilities(readers_file=True, exact_copies=True)
    change_token: str

    def __init__(
        self, output: Mapping[str, Any], dbt_dir: Path, copy: MetadataCopy, token: ChangeToken, *, read_only: bool
    ) -> None:
        """`output` is the dbt profile's. Its relative paths start at `dbt_dir`."""
        self._output = {**output, "config_options": _CONFIG | (output.get("config_options") or {})}
        if read_only:
            self._output["config_options"]["access_mode"] = "READ_ONLY"
            self._output["attach"] = [_beside_a_reader(given, dbt_dir) for given in output.get("attach") or ()]
        self._dbt_dir, self._copy, self._token, self._read_only = dbt_dir, copy, token, read_only
        self._may_install = (output.get("config_options") or {}).get("autoinstall_known_extensions", True)
        self._path = Path(output["path"])
        self._environment: SessionEnvironment | None = None
        self._dbt_settings: dict[str, str] = {}
        """Those of the whole instance that the session needs otherwise than dbt."""

    def open(self, *, after_kill: bool) -> None:
        self._connect(after_kill=after_kill)
        self.change_token = self._token.read()

    def before_statement(self) -> None:
        self._copy.refresh(self.connection)

    def update_readers_file(self, published: Sequence[Published], *, anew: bool) -> list[str]:
        return readers_file.update(self, Generations(self._path), published, anew=anew)

    def read_as_dbt(self) -> None:
        """Takes the time zone that models are built in. Loads need UTC, so a session does not begin with it."""
        zones = [value for name, value in self._output["settings"].items() if name.lower() == "timezone"]
        self.execute(f"set TimeZone = {literal(zones[-1])}" if zones else "reset TimeZone")

    @contextmanager
    def lend(self) -> Iterator[None]:
        """dbt gets the instance's settings as it last left them, and no checkpoint is made while it works.

        One follows if it has written much, which frees the blocks of the tables that it replaced.
        """
        stored = self._stored_bytes()
        environment, now = self._dbt_environment(), self._settings("checkpoint_threshold", *self._dbt_settings)
        self._set({name: value for name, value in self._dbt_settings.items() if value != now[name]})
        self._set({"checkpoint_threshold": _NEVER})
        try:
            with environment.in_use():
                yield
        finally:
            try:
                self._dbt_settings = self._settings(*self._dbt_settings)
                self._set({"checkpoint_threshold": now["checkpoint_threshold"]})
                if self._stored_bytes() - stored >= _WORTH_A_CHECKPOINT:
                    self._checkpoint()
            except (duckdb.FatalException, WarehouseDamaged, WarehouseError):
                self._disconnect()  # An instance that has met damage takes no more statements.
                self._connect(after_kill=True)
            self._databases = self._list_databases()
            self._listings = self._listings and {}
            self.read_as_dbt()

    def close(self, *, is_recorded: bool = False) -> None:
        """Leaves a copy of the last checkpoint, for whoever opens the file next."""
        try:
            with suppress(duckdb.Error):
                self._checkpoint()
            if is_recorded:
                self._token.record(self.change_token)
        finally:
            self._disconnect()

    def _connect(self, *, after_kill: bool) -> None:
        def prepare() -> None:
            take_lock(self._copy.file, shared=self._read_only)
            self._copy.check(after_kill=after_kill)

        given = self._output["config_options"]
        self.connection = connect(self._path, config=given, before=prepare)
        try:
            self._dbt_settings = {
                **self._settings("memory_limit"),
                "preserve_insertion_order": str(given.get("preserve_insertion_order", True)).lower(),
                "autoinstall_known_extensions": str(self._may_install).lower(),
            }
            settings = {name: value for name, value in self._output["settings"].items() if name.lower() != "timezone"}
            needs_set_up = any(self._output.get(name) for name in _SET_UP_BY_DBT)
            if settings or needs_set_up:  # As under plain dbt, they may bring in an extension.
                self._set({"autoinstall_known_extensions": self._may_install})
            if needs_set_up:
                self._dbt_environment()
            self._set({"file_search_path": self._dbt_dir, **settings})
            self._databases = self._list_databases()
        except BaseException:
            self._disconnect()
            raise

    def _dbt_environment(self) -> "SessionEnvironment":
        from rowcall.dbt_project.duckdb_adapter import SessionEnvironment

        def set_up() -> SessionEnvironment:
            self.before_statement()
            try:
                return SessionEnvironment(self._output)
            except Exception as error:  # A plugin may raise anything.
                traceback.clear_frames(error.__traceback__)  # One holds dbt's connection, which keeps the file open.
                message = with_detail(str(error), "The warehouse's `profile` in rowcall.yml cannot be applied. ")
                raise WarehouseError(message, message.detail) from None

        if not self._environment:
            with chdir(self._dbt_dir):
                self._environment = once_unlocked(set_up, shared=self._read_only)
        return self._environment

    def _disconnect(self) -> None:
        environment, self._environment = self._environment, None
        try:
            if environment:
                environment.end()
        finally:
            self.connection.close()

    def _checkpoint(self) -> None:
        self.before_statement()
        if not self._read_only and wal_of(self._path).exists():
            # The log keeps what a checkpoint could not write.
            with suppress(duckdb.TransactionException, duckdb.IOException):
                self.connection.execute("checkpoint")
            self.before_statement()

    def _stored_bytes(self) -> int:
        """Large tables go straight to the file, and all else to the log."""
        query = "select used_blocks * block_size from pragma_database_size() where database_name = current_database()"
        wal = wal_of(self._path)
        return int(self.value(query)) + (wal.stat().st_size if wal.exists() else 0)

    def _settings(self, *names: str) -> dict[str, str]:
        [values] = self.rows("select " + ", ".join(f"current_setting('{name}')::varchar" for name in names))
        return dict(zip(names, map(str, values), strict=True))

    def _set(self, settings: Mapping[str, object]) -> None:
        self._limited_by = ""
        for name, value in settings.items():
            self.execute(f"set {self.quote(name)} = {literal(value)}")


def _beside_a_reader(attachment: Mapping[str, Any], dbt_dir: Path) -> Mapping[str, Any]:
    """A read-only instance attaches as it is opened, and cannot make a database that is in memory or not there yet."""
    path = str(attachment.get("path", ""))
    is_new = path.startswith(":memory:") or (":" not in path and not (dbt_dir / Path(path).expanduser()).exists())
    if not is_new or attachment.get("read_only"):
        return attachment
    return {**attachment, "options": {"read_write": True, **(attachment.get("options") or {})}}


def connect(
    path: Path,
    *,
    read_only: bool = False,
    config: Mapping[str, Any] = _CONFIG,
    before: Callable[[], None] = lambda: None,
) -> duckdb.DuckDBPyConnection:
    """Waits for another program that has the file open. `before` is called ahead of each try."""

    def attempt() -> duckdb.DuckDBPyConnection:
        before()
        try:
            return duckdb.connect(path, read_only=read_only, config=dict(config))
        except duckdb.Error as error:
            if shows_damage(str(error)):
                raise WarehouseDamaged(str(error)) from None
            message = with_detail(str(error), f"Cannot open the warehouse {path}. Check `path`. ")
            raise WarehouseError(message, message.detail) from None

    return once_unlocked(attempt, shared=read_only or config.get("access_mode") == "READ_ONLY").execute(_SETTINGS)
