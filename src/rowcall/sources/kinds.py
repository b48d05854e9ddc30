"""Which kind each source is of."""

from typing import Any, TypeAlias

from rowcall.config.files import FileSource
from rowcall.config.postgres import URL_PREFIXES, ExternalSource, PostgresSource
from rowcall.config.project import Project
from rowcall.config.python import PythonSource, names_a_function
from rowcall.core.relation import Relation
from rowcall.ledger.tables import TableState
from rowcall.sources.external import External
from rowcall.sources.files.source import Files
from rowcall.sources.interface import Source, SourcesStatus, TableOrigin
from rowcall.sources.postgres.source import Postgres
from rowcall.sources.python.source import Python
from rowcall.warehouse.interface import Session

AnySource: TypeAlias = Source[Any]

KINDS: dict[type, type[AnySource]] = {
    FileSource: Files,
    PostgresSource: Postgres,
    PythonSource: Python,
    ExternalSource: External,
}
"""By the class of their settings."""


def open_source(project: Project, name: str) -> AnySource:
    """Nothing connects yet."""
    settings = project.source(name)
    return KINDS[type(settings)](project, name, settings)


def open_sources(project: Project) -> dict[str, AnySource]:
    return {name: open_source(project, name) for name in project.sources}


def load_flows(project: Project) -> dict[str, str]:
    """The flow of each source that is switched on, and that Rowcall loads."""
    return {
        name: source.flow for name, source in open_sources(project).items() if source.settings.is_on and source.flow
    }


def kind_of_url(url: str) -> type[AnySource]:
    if names_a_function(url):
        return Python
    return Postgres if url.startswith(URL_PREFIXES) else Files


def read_sources_status(db: Session, project: Project) -> SourcesStatus:
    status = SourcesStatus()
    for kind in KINDS.values():
        kind.add_status(db, project, status)
    return status


def origin_of(project: Project, table: Relation, state: TableState | None) -> TableOrigin | None:
    return next(filter(None, (source.origin(table, state) for source in open_sources(project).values())), None)
