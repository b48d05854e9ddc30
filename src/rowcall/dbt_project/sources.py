"""The source tables that a dbt project declares, and the models that read each."""

from dataclasses import dataclass
from pathlib import Path

from rowcall.core.names import DELETED, folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.project import DbtProject


@dataclass(frozen=True)
class DeclaredTable:
    source: str
    name: str
    relation: Relation
    file: Path | None
    """The YAML file that declares it. None if that is a package's."""
    readers: tuple[str, ...]
    """Models and snapshots."""
    readers_of_deleted_rows: tuple[str, ...]


def read_sources(dbt: DbtProject, own_database: str) -> tuple[list[DeclaredTable], set[str]]:
    """Also gives the names of all models and snapshots."""
    manifest = dbt.manifest
    models = [node for node in manifest.nodes.values() if node.resource_type in ("model", "snapshot")]
    tables = []
    for id, source in manifest.sources.items():
        readers = [model for model in models if id in model.depends_on_nodes]
        database = folded_name(str(source.database or ""))
        is_own = source.package_name == manifest.metadata.project_name
        tables.append(
            DeclaredTable(
                source.source_name,
                source.name,
                Relation(
                    source.schema.lower(), source.identifier.lower(), "" if database == own_database else database
                ),
                dbt.folder / source.original_file_path if is_own else None,
                tuple(model.name for model in readers),
                tuple(model.name for model in readers if DELETED not in model.raw_code.lower()),
            )
        )
    return tables, {model.name for model in models}
