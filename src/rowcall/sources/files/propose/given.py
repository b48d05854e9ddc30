"""The settings that a user gives `rowcall add` with `--set`, for what the files leave in doubt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from rowcall.config.files import FileSource, FileTable
from rowcall.core.errors import SettingsError

M = TypeVar("M", bound=BaseModel)
OF_THE_MODE = frozenset({"mode", "parts", "key", "period", "repeated_keys", "history", "max_changed_rows"})
_OF_THE_SOURCE = ("host_key", "private_key", "ignore", "poll_every", "quiet_period", "wait_for_marker")
_NOT_FOR_SAMPLES = OF_THE_MODE | {"files", "exclude_columns", "hash_columns"}


@dataclass(frozen=True)
class Given:
    source: dict[str, Any]
    table: dict[str, Any]

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Checks them, and gives each value of a table its proper type."""
        table = {name: value for name, value in settings.items() if name not in _OF_THE_SOURCE}
        if (
            table.keys() - FileTable.model_fields.keys()
        ):  # The name is not quoted, as a slip may have put a secret there.
            raise SettingsError(f"`--set` takes the settings of a table of files, and {', '.join(_OF_THE_SOURCE)}.")
        typed = validated(FileTable, {"files": "**"} | table, "--set").model_dump(mode="json")
        source = {name: value for name, value in settings.items() if name in _OF_THE_SOURCE}
        return cls(source, {name: value if name == "encoding" else typed[name] for name, value in table.items()})

    @property
    def reading(self) -> dict[str, Any]:
        """The settings under which files are sampled."""
        return {name: value for name, value in self.table.items() if name not in _NOT_FOR_SAMPLES}

    def source_at(self, url: str, credentials: str | None) -> FileSource:
        settings = {"url": url, "credentials": credentials, "tables": {"all": {"files": "**"}}}
        return validated(FileSource, settings | self.source, "URL")


def validated(kind: type[M], settings: Mapping[str, Any], place: str) -> M:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        name = "".join(f" {part}" for part in problem["loc"][:1] if part != "url")
        raise SettingsError(f"{place}{name}: {problem['msg'].removeprefix('Value error, ')}.") from None
