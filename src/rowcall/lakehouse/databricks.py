"""The statements that register the Delta tables in Unity Catalog."""

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import quoted
from rowcall.lakehouse.stores import open_store
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import read_entries


def register_statements(project: Project, catalog: str) -> list[str]:
    """For the tables that have been written: Databricks takes their columns from their logs."""
    with open_warehouse(project).read() as db:
        entries = [e for e in read_entries(db) if e.files and project.lakehouse and e.url == project.lakehouse.url]
    if not entries:
        raise RowcallError("No table has been written to the lakehouse yet. `rowcall run` does that.")
    store, statements = open_store(project), []
    for entry in entries:
        schema, table = entry.folder.split("/")
        location = store.below(entry.folder).for_databricks().replace("\\", "\\\\").replace("'", "\\'")
        statements += [
            f"create schema if not exists {_name(catalog, schema)};",
            f"create table if not exists {_name(catalog, schema, table)} using delta location '{location}';",
        ]
    return list(dict.fromkeys(statements))


def _name(*parts: str) -> str:
    return ".".join(quoted(part, "`") for part in parts)
