"""A sandbox on DuckDB is a file in the sandbox's folder, which attaches the target's file read-only."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rowcall.config.project import Project
from rowcall.warehouse.duckdb.files import WarehouseFiles
from rowcall.warehouse.sandbox import Sandboxes

_PRODUCTION = "rowcall_production"


@dataclass(frozen=True)
class DuckDBSandboxes(Sandboxes):
    production: WarehouseFiles

    def production_database(self) -> str | None:
        return _PRODUCTION if self.production.path.is_file() else None

    def reading_production(self) -> AbstractContextManager[None]:
        """A reader keeps a writer out, so runs are told to wait for their turn."""
        return self.production.lock() if self.production_database() else nullcontext()

    def _with_database(self, sandbox: Project) -> Project:
        settings = sandbox.warehouse
        attached = [_read_only(given) for given in settings.profile.get("attach") or ()]
        if self.production_database():
            attached.append({"path": str(self.production.path.resolve()), "alias": _PRODUCTION, "read_only": True})
        profile = settings.profile | {"attach": attached, "external_root": str(sandbox.state_dir)}
        return replace(sandbox, warehouse=settings.model_copy(update={"path": self._file(sandbox), "profile": profile}))

    def _make_database(self, sandbox: Project) -> None:
        for file in sandbox.state_dir.glob("*"):
            if file.is_file():
                file.unlink()

    def _drop_database(self, sandbox: Project) -> bool:
        return self._file(sandbox).is_file()  # It goes with the folder.

    def _file(self, sandbox: Project) -> Path:
        """The file's name is the database's, which models may name."""
        return sandbox.state_dir / self.production.path.resolve().name


def _read_only(attachment: dict[str, Any]) -> dict[str, Any]:
    if attachment.get("path") == ":memory:":
        return attachment
    options = {name: value for name, value in (attachment.get("options") or {}).items() if name != "read_only"}
    return attachment | {"read_only": True, "options": options}
