"""What Unity Catalog keeps of a table beside its Delta log, and what a clone therefore leaves behind."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Sql

POLICIES = ("row filter", "mask")
_VIEWS = (
    ("query", "views", "table", "''", "''", "view_definition", "true"),
    ("comment", "tables", "table", "''", "''", "comment", "comment <> ''"),
    ("comment", "columns", "table", "column_name", "''", "comment", "comment <> ''"),
    (
        "grant",
        "table_privileges",
        "table",
        "''",
        "grantee",
        "privilege_type",
        "coalesce(inherited_from, 'NONE') = 'NONE'",
    ),
    ("tag", "table_tags", "name", "''", "tag_name", "tag_value", "true"),
    ("tag", "column_tags", "name", "column_name", "tag_name", "tag_value", "true"),
    ("row filter", "row_filters", "table", "''", "filter_name", "target_columns", "true"),
    ("mask", "column_masks", "table", "column_name", "mask_name", "using_columns", "true"),
)
"""Each kind, its view in information_schema, how that names a schema, and SQL for the fields of a `Declaration`."""
_NAMES = {"table": ("table_catalog", "table_schema"), "name": ("catalog_name", "schema_name")}


class Declaration(NamedTuple):
    """The ledger keeps it as JSON."""

    kind: str
    column: str
    name: str
    value: str

    def statement(self, db: Sql, relation: Relation, *, is_view: bool) -> str:
        table, column = db.name(relation), db.quote(self.column)
        altered = f"table {table} alter column {column}" if self.column else f"{'view' if is_view else 'table'} {table}"
        match self.kind:
            case "comment":
                place = f"column {table}.{column}" if self.column else f"table {table}"
                return f"comment on {place} is {db.literal(self.value)}"
            case "grant":
                return f"grant {self._privilege} on table {table} to {db.identifier(self.name)}"
            case "tag":
                return f"alter {altered} set tags ({db.literal(self.name)} = {db.literal(self.value)})"
        function = ".".join(db.identifier(part.strip("`")) for part in self.name.split("."))
        if self.kind == "row filter":
            return f"alter {altered} set row filter {function} on ({self.value})"
        return f"alter {altered} set mask {function}{self.value and f' using columns ({self.value})'}"

    def revocation(self, db: Sql, relation: Relation) -> str:
        return f"revoke {self._privilege} on table {db.name(relation)} from {db.identifier(self.name)}"

    @property
    def _privilege(self) -> str:
        return self.value.lower().replace("_", " ")


def read_declarations(db: Sql, relations: Collection[Relation]) -> dict[Relation, set[Declaration]]:
    """It takes one statement."""
    if not relations:
        return {}
    own, found = db.own_database(), defaultdict(set)
    parts = zip(*((each.database or own, each.schema, each.name) for each in relations), strict=True)
    catalogs, schemas, names = (", ".join(map(db.literal, sorted(set(part)))) for part in parts)
    selects = (
        f"select {catalog}, {schema}, table_name, '{kind}', {column}, {name}, coalesce({value}, '')"
        f" from system.information_schema.{view}"
        f" where {catalog} in ({catalogs}) and {schema} in ({schemas}) and table_name in ({names}) and {condition}"
        for kind, view, naming, column, name, value, condition in _VIEWS
        for catalog, schema in [_NAMES[naming]]
    )
    for catalog, schema, name, *declared in db.rows(" union all ".join(selects)):
        found[Relation(schema, name, "" if catalog == own else catalog)].add(Declaration(*declared))
    return {relation: found[relation] for relation in relations}


def of_kind(declarations: Collection[Declaration], *kinds: str) -> set[Declaration]:
    return {each for each in declarations if each.kind in kinds}
