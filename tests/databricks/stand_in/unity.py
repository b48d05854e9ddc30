"""Unity Catalog's objects, and its information_schema with the columns that Databricks documents."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import sqlglot

_OF_A_TABLE, _OF_A_TAG = "table_catalog table_schema table_name", "catalog_name schema_name table_name"
_EMPTY = {
    "key_column_usage": f"{_OF_A_TABLE} constraint_catalog constraint_schema constraint_name column_name"
    " ordinal_position",
    "table_constraints": f"{_OF_A_TABLE} constraint_catalog constraint_schema constraint_name constraint_type",
    "referential_constraints": "constraint_catalog constraint_schema constraint_name unique_constraint_catalog"
    " unique_constraint_schema unique_constraint_name",
}


@dataclass
class Table:
    """Or a view."""

    kind: str
    path: str | None = None
    query: str | None = None
    columns: list[tuple[str, str]] = field(default_factory=list)
    comments: dict[str, str] = field(default_factory=dict)
    """By column. The table's own is under the empty name, as its tags and its row filter are."""
    tags: dict[tuple[str, str], str] = field(default_factory=dict)
    policies: dict[str, tuple[str, str]] = field(default_factory=dict)
    grants: set[tuple[str, str]] = field(default_factory=set)
    altered: datetime = field(default_factory=lambda: datetime.now(UTC))


def texts(names, rows=()):
    names, rows = names.split(), list(rows)
    return pa.table({name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(names)})


class Unity:
    def __init__(self):
        self.catalogs, self.schemas, self.tables = set(), set(), {}
        self._reader = duckdb.connect()

    def read(self, sql, values):
        """Answers a query of information_schema."""
        query = sqlglot.parse_one(sql, "databricks")
        with self._reader.cursor() as reader:
            for view in query.find_all(sqlglot.exp.Table):
                if view.db.lower() == "information_schema":
                    reader.register(view.name, self._view(view.name.lower()))
                    view.set("db", None)
                    view.set("catalog", None)
            return reader.sql(query.sql("duckdb"), params=values or None).to_arrow_table()

    def _view(self, name):
        every = list(self.tables.items())
        match name:
            case "catalogs":
                return texts("catalog_name", ((name,) for name in self.catalogs))
            case "tables":
                rows = ((*key, t.kind, t.path and "DELTA", t.path, t.comments.get(""), "me") for key, t in every)
                found = texts(f"{_OF_A_TABLE} table_type data_source_format storage_path comment table_owner", rows)
                return found.append_column("last_altered", pa.array([t.altered for _, t in every], pa.timestamp("us")))
            case "views":
                return texts(f"{_OF_A_TABLE} view_definition", ((*key, t.query) for key, t in every if t.query))
            case "columns":
                rows = ((*key, *each, t.comments.get(each[0]), "YES") for key, t in every for each in t.columns)
                return texts(f"{_OF_A_TABLE} column_name data_type comment is_nullable", rows)
            case "table_privileges":
                rows = ((*key, *grant, "NONE") for key, t in every for grant in t.grants)
                return texts(f"{_OF_A_TABLE} grantee privilege_type inherited_from", rows)
            case "table_tags" | "column_tags":
                rows = ((*key, *tag, value) for key, t in every for tag, value in t.tags.items())
                own = (row for row in rows if bool(row[3]) == (name == "column_tags"))
                return texts(f"{_OF_A_TAG} column_name tag_name tag_value", own)
            case "row_filters":
                rows = ((*key, *t.policies[""]) for key, t in every if "" in t.policies)
                return texts(f"{_OF_A_TABLE} filter_name target_columns", rows)
            case "column_masks":
                rows = ((*key, column, *mask) for key, t in every for column, mask in t.policies.items() if column)
                return texts(f"{_OF_A_TABLE} column_name mask_name using_columns", rows)
        return texts(_EMPTY[name])
