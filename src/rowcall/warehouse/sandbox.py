"""A sandbox is a database of its own beside the target's, from which it can read the target's and not write to it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rowcall.config.project import Project
from rowcall.config.warehouse import DuckDBSettings, SnowflakeSettings
from rowcall.core.errors import SettingsError
from rowcall.warehouse.interface import Warehouse, WarehouseError

_PRODUCTION = "rowcall_production"


def sandbox_of(project: Project, name: str) -> Project:
    """The same project, with the sandbox as its warehouse. Nothing is made yet."""
    if not re.fullmatch(r"[a-z0-9_]{1,64}", name):
        raise SettingsError("A sandbox's name has up to 64 lower-case letters, digits and _.")
    sandbox, settings = replace(project, sandbox=name, is_default_target=False, lakehouse=None), project.warehouse
    if isinstance(settings, SnowflakeSettings):
        database = f"{settings.database}_SANDBOX_{name}".upper()
        return replace(sandbox, warehouse=settings.model_copy(update={"database": database}))
    attached = [_read_only(given) for given in settings.profile.get("attach") or ()]
    if has_production(project):
        attached.append({"path": str(_file(project)), "alias": _PRODUCTION, "read_only": True})
    profile = settings.profile | {"attach": attached, "external_root": str(sandbox.state_dir)}
    # The file's name is the database's, which models may name.
    changes = {"path": sandbox.state_dir / _file(project).name, "profile": profile}
    return replace(sandbox, warehouse=settings.model_copy(update=changes))


def production_database(project: Project) -> str:
    """What a sandbox calls the target's own database."""
    return _PRODUCTION if isinstance(project.warehouse, DuckDBSettings) else project.warehouse.database.lower()


def has_production(project: Project) -> bool:
    return not isinstance(project.warehouse, DuckDBSettings) or _file(project).is_file()


@contextmanager
def reading_production(project: Project, warehouse: Warehouse) -> Iterator[None]:
    """On DuckDB a reader keeps a writer out, so runs are told to wait for their turn."""
    from rowcall.warehouse.duckdb import DuckDBWarehouse

    if isinstance(warehouse, DuckDBWarehouse) and has_production(project):
        with warehouse.lock():
            yield
    else:
        yield


def make_sandbox(sandbox: Project) -> None:
    """What an earlier use has left in a database on Snowflake stays."""
    if isinstance(sandbox.warehouse, DuckDBSettings):
        for file in sandbox.state_dir.glob("*"):
            if file.is_file():
                file.unlink()
    elif not _run_on_snowflake(sandbox, "select current_database()"):
        _run_on_snowflake(sandbox, "create transient database {}")
    sandbox.state_dir.mkdir(parents=True, exist_ok=True)


def list_sandboxes(project: Project, warehouse: Warehouse) -> list[str]:
    """Those of this machine, and on Snowflake all that the role can see."""
    names = {folder.name for folder in sandbox_of(project, "any").state_dir.parent.glob("*/")}
    if isinstance(project.warehouse, SnowflakeSettings):
        start = f"{project.warehouse.database}_sandbox_".lower()
        with warehouse.read() as db:
            databases = [name.lower() for (name,) in db.rows("select database_name from information_schema.databases")]
        names |= {name.removeprefix(start) for name in databases if name.startswith(start)}
    return sorted(names)


def drop_sandbox(sandbox: Project) -> bool:
    """False if there was none."""
    if isinstance(sandbox.warehouse, DuckDBSettings):
        was_there = _file(sandbox).is_file()
    elif was_there := bool(_run_on_snowflake(sandbox, "select current_database()")):
        _run_on_snowflake(sandbox, "drop database {}")
    if sandbox.state_dir.is_dir():
        shutil.rmtree(sandbox.state_dir)
    return was_there


def _file(project: Project) -> Path:
    assert isinstance(project.warehouse, DuckDBSettings)
    return (project.root / project.warehouse.path.expanduser()).resolve()


def _read_only(attachment: dict[str, Any]) -> dict[str, Any]:
    if attachment.get("path") == ":memory:":
        return attachment
    options = {name: value for name, value in (attachment.get("options") or {}).items() if name != "read_only"}
    return attachment | {"read_only": True, "options": options}


def _run_on_snowflake(sandbox: Project, sql: str) -> object:
    """Gives the first value of the answer. `{}` stands for the sandbox's database."""
    from rowcall.warehouse.snowflake.connection import Connection
    from rowcall.warehouse.snowflake.dialect import identifier
    from rowcall.warehouse.snowflake.sign_in import read_sign_in

    settings = sandbox.warehouse
    assert isinstance(settings, SnowflakeSettings)
    with closing(Connection(read_sign_in(settings, sandbox.root), settings.network_timeout)) as connection:
        try:
            with connection.run(sql.format(identifier(settings.database))) as cursor:
                return (cursor.fetchone() or [None])[0]
        except WarehouseError as error:
            advice = f" The sandbox is the database {settings.database}; infra/snowflake/developers.sql has its grants."
            raise WarehouseError(f"{error}{advice}", f"{error.detail}{advice}") from None
