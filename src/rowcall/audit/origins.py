"""Where a raw table's rows come from, in words that hold no address and no secret."""

from dataclasses import dataclass

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.ledger.tables import TableState
from rowcall.names import raw_schema
from rowcall.warehouse.interface import Relation

_PLACES = {"postgres": "Postgres table", "external": "loaded by another tool as"}


@dataclass(frozen=True)
class Origin:
    source: str
    kind: str
    name: str
    """A pattern of files, or a table."""

    def __str__(self) -> str:
        return f"source {self.source}, {_PLACES.get(self.kind, 'files')} {self.name}"


def origin_of(project: Project, table: Relation, state: TableState | None) -> Origin | None:
    for name, source in project.sources.items():
        if isinstance(source, FileSource):
            if table.schema == raw_schema(name) and table.name in source.tables:
                return Origin(name, source.kind, source.tables[table.name].files)
        elif state and state.source == name:
            schema = table.schema.removeprefix(raw_schema(name)).lstrip("_")
            return Origin(name, source.kind, f"{schema}.{table.name}" if schema else table.name)
    return None
