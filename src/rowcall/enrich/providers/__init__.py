"""The language models that Rowcall can ask. Each is imported only when it is used."""

from rowcall.config.project import Project
from rowcall.enrich.providers.interface import Provider


def has_model(project: Project) -> bool:
    return bool(project.llm and project.llm.provider)


def open_provider(project: Project) -> Provider:
    """Nothing connects or loads yet."""
    llm = project.llm
    assert llm and llm.provider
    if llm.provider == "openai":
        from rowcall.enrich.providers.openai import OpenAIProvider

        return OpenAIProvider(llm)
    if llm.provider == "local":
        from rowcall.enrich.providers.local import LocalProvider

        return LocalProvider(llm)
    from rowcall.enrich.providers.cortex import CortexProvider

    return CortexProvider(llm, project)


def check_llm(project: Project) -> list[str]:
    """Problems with the target's language model, each with how to fix it. Having none set up is no problem."""
    return open_provider(project).check() if has_model(project) else []
