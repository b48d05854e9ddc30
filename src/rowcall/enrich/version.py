"""A prompt, a model and its fields, which together are a version of an enrichment."""

from dataclasses import dataclass
from functools import cached_property

from rowcall.config.enrich import Enrichment
from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.enrich.fields import Field
from rowcall.enrich.task import Task, tasks_of
from rowcall.ledger.enrichments import EnrichmentState, Shape

_ID_LENGTH = 12


@dataclass(frozen=True)
class Version:
    name: str
    settings: Enrichment
    provider: str | None
    model: str | None

    @classmethod
    def of(cls, project: Project, stored: EnrichmentState) -> "Version":
        """Where no model is set up, it is that of the answers that readers have, so those stay in use."""
        llm = project.llm_of(stored.name)
        provider, model = (llm.provider, llm.model) if llm else (stored.provider, stored.model)
        settings = project.enrichments[stored.name]
        return cls(
            stored.name, settings, provider, "ai_translate" if provider == "cortex" and settings.translate else model
        )

    @cached_property
    def tasks(self) -> list[Task]:
        return tasks_of(self.settings, self.provider, self.model)

    @cached_property
    def id(self) -> str:
        return digest([task.id for task in self.tasks], self.settings.parts)[:_ID_LENGTH]

    @property
    def fields(self) -> list[Field]:
        return [field for task in self.tasks for field in task.fields]

    @property
    def shape(self) -> Shape:
        return Shape(self.settings.key, tuple(self.settings.parts))

    @property
    def is_marked(self) -> bool:
        """Whether each row of its table names the version and the model."""
        settings = self.settings
        return bool(settings.key or settings.overrides or settings.extract or settings.embed)
