"""The language models that Rowcall can ask. Each is imported only when it is used."""

from collections import defaultdict
from contextlib import closing

from rowcall.config.llm import LlmSettings
from rowcall.config.project import Project
from rowcall.enrich.providers.interface import Provider
from rowcall.enrich.task import tasks_of


def has_model(project: Project) -> bool:
    """Whether any enrichment has one."""
    return any(map(project.llm_of, project.enrichments))


def open_provider(project: Project, llm: LlmSettings) -> Provider:
    """Nothing connects or loads yet."""
    if llm.provider == "openai":
        from rowcall.enrich.providers.openai import OpenAIProvider

        return OpenAIProvider(llm)
    if llm.provider == "local":
        from rowcall.enrich.providers.local import LocalProvider

        return LocalProvider(llm)
    from rowcall.enrich.providers.cortex import CortexProvider

    return CortexProvider(llm, project)


def check_llm(project: Project) -> list[str]:
    """Problems with the enrichments' language models, each with how to fix it. Having none set up is no problem."""
    tasks, problems = defaultdict(list), []
    for name, enrichment in project.enrichments.items():
        if llm := project.llm_of(name):
            tasks[llm].append(tasks_of(enrichment, llm.provider, llm.model)[0])
    for llm, its_tasks in tasks.items():
        with closing(open_provider(project, llm)) as provider:
            problems += provider.check(its_tasks)
    return list(dict.fromkeys(problems))
