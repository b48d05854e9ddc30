"""A project's settings, as they stand for one target."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from rowcall.config.audit import AuditSettings
from rowcall.config.base import Name, Settings
from rowcall.config.dbt import DbtSettings, Pipeline, PipelineName
from rowcall.config.enrich import Enrichment
from rowcall.config.files import FileSource
from rowcall.config.lakehouse import LakehouseSettings
from rowcall.config.llm import LlmSettings, combined
from rowcall.config.postgres import URL_PREFIXES, ExternalSource, PostgresSource
from rowcall.config.python import PythonSource
from rowcall.config.warehouse import AnyWarehouseSettings
from rowcall.core.errors import SettingsError
from rowcall.core.names import raw_schema

AnySourceSettings: TypeAlias = FileSource | PostgresSource | PythonSource | ExternalSource
S = TypeVar("S", bound=AnySourceSettings)
_EmptyIfNone = BeforeValidator(lambda value: {} if value is None else value)


def _source_tag(given: Any) -> str:
    if not isinstance(given, dict):
        return "<files>"
    if "external" in given:
        return "<external>"
    if "python" in given:
        return "<python>"
    if url := str(given.get("url") or ""):
        return "<postgres>" if url.startswith(URL_PREFIXES) else "<files>"
    # A source that is switched off has no url to tell by.
    tables = given.get("tables")
    has_files = isinstance(tables, dict) and any(isinstance(t, dict) and "files" in t for t in tables.values())
    return "<files>" if has_files else "<postgres>"


TaggedSource = Annotated[
    Annotated[FileSource, Tag("<files>")]
    | Annotated[PostgresSource, Tag("<postgres>")]
    | Annotated[PythonSource, Tag("<python>")]
    | Annotated[ExternalSource, Tag("<external>")],
    Discriminator(_source_tag),
]


class Target(Settings):
    warehouse: AnyWarehouseSettings = Field(discriminator="type")
    keep_publications: int = Field(5, ge=1)
    """How many publications of each pipeline are kept, the current one included."""
    keep_daily: int = Field(3, ge=0)
    """For how many days, of those that have one, the last publication of each pipeline is kept too."""
    lakehouse: LakehouseSettings | None = None
    """Where Delta tables of the raw, history, snapshot and published layers are kept."""
    llm: LlmSettings | None = None
    """The language model that answers enrichments."""
    secrets: Annotated[dict[str, str], _EmptyIfNone] = {}
    """Environment variables that come from Prefect, each with the name of its Secret block."""
    sources: Annotated[dict[Name, dict[str, Any]], _EmptyIfNone] = {}
    """Settings that take the place of a source's own, on this target."""

    @model_validator(mode="after")
    def _lands_every_table(self) -> Self:
        if self.warehouse.reads_the_lakehouse and self.lakehouse and self.lakehouse.exclude:
            raise ValueError("dbt reads the raw tables in this lakehouse, so it can have no `exclude`")
        return self


class ProjectFile(Settings):
    """rowcall.yml"""

    targets: dict[str, Target] = Field(min_length=1)
    """The first is the default; `--target` or ROWCALL_TARGET picks another."""
    dbt: Annotated[DbtSettings, _EmptyIfNone] = Field(default_factory=DbtSettings)
    pipelines: Annotated[dict[PipelineName, Pipeline], _EmptyIfNone] = {}
    """Sets of models, each of which is published all at once or not at all."""
    sources: Annotated[dict[Name, TaggedSource], _EmptyIfNone] = {}
    enrichments: Annotated[dict[Name, Enrichment], _EmptyIfNone] = {}
    audit: Annotated[AuditSettings, _EmptyIfNone] = Field(default_factory=AuditSettings)


@dataclass(frozen=True)
class Project:
    root: Path
    target: str
    warehouse: AnyWarehouseSettings
    llm: LlmSettings | None
    sources: Mapping[str, AnySourceSettings]
    enrichments: Mapping[str, Enrichment]
    is_default_target: bool
    dbt: DbtSettings
    pipelines: Mapping[str, Pipeline]
    keep_publications: int
    keep_daily: int
    audit: AuditSettings
    lakehouse: LakehouseSettings | None = None
    """None also if it is switched off."""
    sandbox: str | None = None
    """The name of the sandbox that `warehouse` stands for."""

    @property
    def dbt_dir(self) -> Path:
        return Path(os.path.normpath(self.root / self.dbt.path.expanduser()))

    @property
    def dbt_vars(self) -> Mapping[str, Any]:
        return self.dbt.vars

    @property
    def has_rowcall_layout(self) -> bool:
        """Whether the layers are working schemas, and models/marts/<pipeline>/ is published as <pipeline>."""
        return self.dbt.has_rowcall_layout

    @property
    def state_dir(self) -> Path:
        """Rowcall's own files on this machine."""
        return self.root.joinpath(".rowcall", *(("sandboxes", self.target, self.sandbox) if self.sandbox else ()))

    @property
    def prefect_dir(self) -> Path:
        """The home of its local Prefect server."""
        return self.state_dir / "prefect"

    @property
    def change_file(self) -> Path:
        """`rowcall serve` makes this file, and writes the report anew when its time has moved."""
        return self.prefect_dir / f"changed-{self.target}"

    def note_change(self) -> None:
        with suppress(OSError):
            os.utime(self.change_file)

    def last_change(self) -> int | None:
        with suppress(OSError):
            return self.change_file.stat().st_mtime_ns
        return None

    @property
    def uses_blocks(self) -> bool:
        """Whether it keeps credentials in Prefect."""
        reached = (self.warehouse, self.lakehouse, *self.sources.values())
        return any(getattr(settings, "credentials", None) for settings in reached)

    def llm_of(self, name: str) -> LlmSettings | None:
        """Gives an enrichment's language model, if it has one on this target."""
        return combined(self.llm, self.enrichments[name].llm, embeds=bool(self.enrichments[name].embed))

    def source(self, name: str) -> AnySourceSettings:
        if name not in self.sources:
            known = ", ".join(self.sources) or "none yet; `rowcall add` makes one"
            raise SettingsError(f"rowcall.yml has no source {name!r}. Its sources: {known}.")
        return self.sources[name]

    def raw_schemas(self, name: str) -> tuple[str, ...]:
        """Each schema of a source's tables starts with one of these."""
        source = self.source(name)
        if isinstance(source, PostgresSource):
            return tuple(source.raw_schema(name, schema) for schema in source.all_schemas)
        if isinstance(source, FileSource | PythonSource):
            return (source.raw_schema(name),)
        return (raw_schema(name), *map(str.lower, source.schemas))

    def sources_of_kind(self, kind: str) -> list[str]:
        """Those that are switched on."""
        return [name for name, source in self.sources.items() if source.kind == kind and source.is_on]

    def source_of(self, name: str, kind: type[S]) -> S:
        source = self.source(name)
        if not isinstance(source, kind):
            raise SettingsError(f"This cannot be done with {name}, which is a {source.kind} source.")
        return source
