"""The stores that sources read from, with what it takes to write to them. Each imports its SDK."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol, Self, cast

from rowcall.config.project import Project
from rowcall.lakehouse.stores.folder import WritableFolder
from rowcall.sources.files.stores.interface import StoredFile


class WritableStore(Protocol):
    def connect(self) -> None:
        """Raises if the store cannot be reached. Call it before any of the methods below."""

    def below(self, folder: str) -> Self: ...

    def list(self) -> Iterator[StoredFile]: ...

    def put(self, path: str, file: Path) -> None: ...

    def delete(self, paths: Sequence[str]) -> None:
        """In this order. One that is not there is no error."""

    def for_deltalake(self) -> tuple[str, dict[str, str]]:
        """The address and the options. These hold credentials, so that the library looks for none by itself."""

    def for_databricks(self) -> str:
        """The address, as Databricks spells it."""


def open_store(project: Project) -> WritableStore:
    assert project.lakehouse
    if project.lakehouse.kind == "folder":
        return WritableFolder(project.root, project.lakehouse)
    return cast(WritableStore, import_module(f"{__name__}.{project.lakehouse.kind}").STORE(project.lakehouse))


def client_options(address: str) -> dict[str, str]:
    """By default the library tries for three minutes, and the flow has retries of its own."""
    is_plain = address.startswith("http://")
    return {"allow_http": str(is_plain).lower(), "max_retries": "3", "retry_timeout": "30s", "timeout": "120s"}
