"""What a table or view has that a clone does not bring along. The ledger keeps it as JSON."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from msgspec import json

from rowcall.core.names import quoted, stored_name
from rowcall.core.relation import Relation
from rowcall.warehouse.dialect import with_schemas
from rowcall.warehouse.snowflake.catalog import TABLE, VIEW
from rowcall.warehouse.snowflake.dialect import Address, literal
from rowcall.warehouse.snowflake.grants import Grant, read_grants
from rowcall.warehouse.snowflake.policies import TAG, Attachment, read_attachments, read_definition
from rowcall.warehouse.snowflake.sql import SnowflakeSql

_ENDING = re.compile(r"(?<=\))\s*/\*(?:(?!\*/).)*\*/\Z", re.DOTALL)
"""The comment that dbt puts after each statement."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    comment: str = ""


@dataclass(frozen=True, order=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: str
    """As `str` gives a Relation."""
    parent_columns: tuple[str, ...]
    is_relied_on: bool = False


@dataclass(frozen=True)
class Description:
    name: str
    grants: list[Grant] | None = None
    """Those that a model or its hooks declared. None leaves a table's grants as they are."""
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    query: str | None = None
    """A view's. All that follows is only of a view, or of a table that stands for one."""
    is_secure: bool = False
    comment: str = ""
    """The comment, as an SQL literal."""
    columns: list[Column] = field(default_factory=list)
    protection: list[tuple[str, tuple[str, ...], str, tuple[str, ...], str]] = field(default_factory=list)
    """The fields of each Attachment."""

    @classmethod
    def parse(cls, text: str | None, target: Relation) -> "Description":
        found = json.decode(text, type=cls) if text else cls("")
        return found if found.name.lower() == target.name else replace(found, name=stored_name(target.name))

    @property
    def attachments(self) -> set[Attachment]:
        return {Attachment(each[0], Address(*each[1]), *each[2:]) for each in self.protection}

    def view_sql(self, attachments: Collection[Attachment]) -> tuple[str, str]:
        """What follows the view's name, before and after COPY GRANTS. Its policies are there from the first moment."""

        def clauses(column: str) -> str:
            here = sorted(each for each in attachments if each.column == column)
            tags = ", ".join(f"{each.name.sql} = {literal(each.value)}" for each in here if each.kind == TAG)
            policies = "".join(f" with {each.policy_sql()}" for each in here if each.kind != TAG)
            return policies + (f" with tag ({tags})" if tags else "")

        columns = ", ".join(
            quoted(c.name) + clauses(c.name) + (f" comment {literal(c.comment)}" if c.comment else "")
            for c in self.columns
        )
        comment = f"comment = {self.comment} " if self.comment else ""
        return f"({columns}){clauses('')}", f"{comment}as {self.query}"


def describe(
    db: SnowflakeSql, relation: Relation, schemas: Mapping[str, str] | None = None, *, as_table: bool = False
) -> str:
    """Only a working copy, which is described with `schemas`, declares grants, policies and tags."""
    address = db.address(relation)
    definition = read_definition(db, address)
    kind = VIEW if definition.is_view else TABLE
    found = Description(address[-1])
    if schemas is not None:
        grants = read_grants(db, f"{kind} {address.sql}")
        by_default = db.future_grants.in_schema(address.parent, kind) if grants else set()
        found = replace(found, grants=sorted(grants - by_default))
    if definition.has_foreign_keys:
        keys = (_renamed(key, schemas or {}) for key in read_foreign_keys(db, address))
        found = replace(found, foreign_keys=sorted(keys))
    if definition.is_view:
        columns = db.arrow(f"describe view {address.sql}").to_pylist()
        query = _ENDING.sub("", definition.query.strip().rstrip(";").strip())
        declares_protection = schemas is not None and definition.counts
        found = replace(
            found,
            query=None if as_table else with_schemas(query, schemas or {}, lambda name: Address.of(name).sql),
            is_secure=definition.is_secure,
            comment=definition.comment,
            columns=[Column(row["name"], row["type"], row["comment"] or "") for row in columns],
            protection=[
                (each.kind, tuple(each.name), each.column, each.arguments, each.value)
                for each in sorted(read_attachments(db, address, relation) if declares_protection else ())
            ],
        )
    return json.encode(found).decode()


def read_foreign_keys(db: SnowflakeSql, table: Address) -> dict[ForeignKey, str]:
    """Each with its constraint's name."""
    rows = defaultdict(list)
    for row in db.arrow(f"show imported keys in table {table.sql}").to_pylist():
        rows[row["fk_name"]].append(row)
    keys = {}
    for name, parts in rows.items():
        first, *_ = parts = sorted(parts, key=lambda row: int(row["key_sequence"]))
        database = "" if first["pk_database_name"] == db.objects.database else first["pk_database_name"].lower()
        parent = Relation(first["pk_schema_name"].lower(), first["pk_table_name"].lower(), database)
        own, theirs = (tuple(row[side] for row in parts) for side in ("fk_column_name", "pk_column_name"))
        keys[ForeignKey(own, str(parent), theirs, str(first.get("rely")).lower() == "true")] = name
    return keys


def _renamed(key: ForeignKey, schemas: Mapping[str, str]) -> ForeignKey:
    parent = Relation.parse(key.parent)
    return replace(key, parent=str(replace(parent, schema=schemas.get(parent.schema, parent.schema).lower())))
