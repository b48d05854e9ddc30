"""What a dbt project already has of a source: its tables, and the models that read them."""

import re
from dataclasses import dataclass, field

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.sources import DeclaredTable, read_sources
from rowcall.ledger.connect import open_warehouse


@dataclass(frozen=True)
class Declared:
    tables: list[DeclaredTable] = field(default_factory=list)
    models: set[str] = field(default_factory=set)

    def of_source(self, name: str) -> list[DeclaredTable]:
        return [table for table in self.tables if table.source.lower() == name]


def read_declared(project: Project, words: list[str]) -> Declared:
    """dbt is asked, since names may hold Jinja. A project of Rowcall's making is spared that if no YAML has `words`."""
    dbt = DbtProject.of(project)
    files = [path for folder in (dbt.files, *dbt.files.installed_packages()) for path in folder.files()]
    named = re.compile(rf"\b({'|'.join(words)})\b".encode(), re.IGNORECASE)
    properties = (path for path in files if path.suffix in (".yml", ".yaml"))
    if project.has_rowcall_layout and not any(named.search(path.read_bytes()) for path in properties):
        folders = dbt.files.paths("model-paths")
        return Declared(models={path.stem for folder in folders for path in folder.glob("**/*.sql")})
    warehouse = open_warehouse(project)
    dbt.write_profile(project, warehouse.dbt_profile())
    try:
        dbt.install_packages()
        return Declared(*read_sources(dbt, warehouse.database))
    except RowcallError as error:
        prefix = "Nothing was added, since what the dbt project already has cannot be read. "
        raise RowcallError(f"{prefix}{error}", f"{prefix}{error.detail}") from None
