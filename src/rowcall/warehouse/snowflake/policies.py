"""Reads the policies and tags of a table, and sets them on another.

POLICY_REFERENCES leaves out, without a word, each policy that the role may not apply. GET_DDL shows every role that
one is there, if only as #UNKNOWN_POLICY. So the definition says how many there must be, and the references say which.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rowcall.core.errors import RowcallError
from rowcall.core.names import quoted
from rowcall.warehouse.interface import Sql, WarehouseError
from rowcall.warehouse.snowflake.dialect import Address, information_schema, literal

TAG, MASKING, ROW_ACCESS = "tag", "masking policy", "row access policy"
_SET_ON_A_COLUMN = (MASKING, "projection policy")
_SET_ON_A_TABLE = ("aggregation policy", "join policy")
_QUOTED = r"""'(?:[^'\\]|\\.|'')*'|"(?:[^"]|"")*\""""


class PolicyError(RowcallError):
    """Going on would drop a policy or a tag, or store what a policy has hidden."""


@dataclass(frozen=True, order=True)
class Attachment:
    """A policy or a tag that is set on a schema, a table or a column. Names are as Snowflake stores them."""

    kind: str
    name: Address
    column: str = ""
    arguments: tuple[str, ...] = ()
    """The further columns that a policy reads."""
    value: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" + (f" on {self.column.lower()}" if self.column else "")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, *self.arguments) if self.column else self.arguments

    def set_sql(self) -> str:
        """What follows ALTER TABLE and the table's name."""
        if self.kind == TAG:
            return f"{self._modify}set tag {self.name.sql} = {literal(self.value)}"
        return f"add {self.policy_sql()}" if self.kind == ROW_ACCESS else f"{self._modify}set {self.policy_sql()}"

    def policy_sql(self) -> str:
        columns = ", ".join(map(quoted, self.columns))
        if self.kind == ROW_ACCESS:
            return f"{ROW_ACCESS} {self.name.sql} on ({columns})"
        using = f" using ({columns})" if self.kind == MASKING and self.arguments else ""
        return f"{self.kind} {self.name.sql}{using}"

    def unset_sql(self) -> str:
        if self.kind == TAG:
            return f"{self._modify}unset tag {self.name.sql}"
        return f"drop {ROW_ACCESS} {self.name.sql}" if self.kind == ROW_ACCESS else f"{self._modify}unset {self.kind}"

    @property
    def _modify(self) -> str:
        return f"modify column {quoted(self.column)} " if self.column else ""


@dataclass(frozen=True)
class Definition:
    """What GET_DDL says of a table or view."""

    counts: Counter[str]
    """Under "policy" and "tag": how many are set on it and its columns, whether or not the role may see them."""
    has_keys: bool
    """Whether an aggregation or join policy is set with keys."""
    query: str
    """A view's."""
    kind: tuple[str, ...]
    """Such as `transient table` or `secure view`, word by word."""
    comment: str
    """As an SQL literal."""
    has_foreign_keys: bool

    @property
    def is_view(self) -> bool:
        return self.kind[-1:] == ("view",)

    @property
    def is_secure(self) -> bool:
        return "secure" in self.kind

    @property
    def can_be_cloned(self) -> bool:
        return set(self.kind) - {"transient"} == {"table"}


def read_definition(db: Sql, table: Address) -> Definition:
    return parse_definition(db.value(f"select get_ddl('table', {literal(table.sql)})"))


def parse_definition(text: str) -> Definition:
    depth, query, comment = 0, "", ""
    head: list[str] = []
    for token in re.finditer(rf"{_QUOTED}|[\w$]+|\S", text, re.DOTALL):
        word = token[0].lower()
        depth += (word == "(") - (word == ")")
        if word == "as" and not depth:
            query = text[token.end() :]
            break
        if not depth and head[-2:] == ["comment", "="]:
            comment = token[0]
        head.append("x" if word[0] in "'\"" else word)
    clauses = " ".join(head).partition("(")[2]  # Before it stands the table's name, which may be POLICY or TAG.
    counts = Counter(
        policy=len(re.findall(r"\w policy [\w#]", clauses)),
        tag=sum(tags.count("=") for tags in re.findall(r"\btag \(([^)]*)", clauses)),
    )
    kind = re.match(r"create (?:or replace )?(.*?\b(?:table|view))\b", " ".join(head))
    return Definition(
        +counts,
        has_keys=bool(re.search(r"\b(entity key|join keys) \(", clauses)),
        query=query,
        kind=tuple(kind[1].split()) if kind else (),
        comment=comment,
        has_foreign_keys="foreign key" in clauses,
    )


def read_attachments(db: Sql, table: Address, label: object) -> set[Attachment]:
    """Gives all that are set on the table itself, or raises. `label` is the table's name in a message."""
    definition = read_definition(db, table)
    policies = (
        {
            _policy(row)
            for row in _references(db, table, "view" if definition.is_view else "table")
            if not row["tag_name"]
        }
        if definition.counts["policy"]
        else set()
    )
    if len(policies) < definition.counts["policy"]:
        role = current_role(db)
        raise PolicyError(
            f"{label} has a policy that the role {role} may not apply, and so cannot keep. For each policy on it, run "
            f"`grant apply on <kind> policy <name> to role {role}`, and grant usage on its database and schema."
        )
    tags = set()
    if definition.counts["tag"]:
        tags |= {_tag(row) for row in _tags(db, "tag_references", table, "table") if row["level"] == "TABLE"}
        tags |= {
            _tag(row) for row in _tags(db, "tag_references_all_columns", table, "table") if row["level"] == "COLUMN"
        }
    if len(tags) < definition.counts["tag"]:
        role = current_role(db)
        raise PolicyError(
            f"{label} has a tag that the role {role} cannot see, and so cannot keep. For each tag on it, run "
            f"`grant apply on tag <name> to role {role}`. A system tag needs imported privileges on the database "
            "SNOWFLAKE."
        )
    for policy in sorted(policies):
        if policy.kind not in (ROW_ACCESS, *_SET_ON_A_COLUMN, *_SET_ON_A_TABLE) or (
            policy.kind in _SET_ON_A_TABLE and definition.has_keys
        ):
            raise PolicyError(
                f"{label} has the {policy}, which Rowcall cannot set on a new table as it is set on this one. "
                "Unset it, or move it to a view over the table."
            )
    return policies | tags


def schema_tags(db: Sql, schema: Address) -> tuple[set[Attachment], bool]:
    """Gives the schema's own tags, and whether it inherits any from the database or the account."""
    rows = _tags(db, "tag_references", schema, "schema")
    return {_tag(row) for row in rows if row["level"] == "SCHEMA"}, any(row["level"] != "SCHEMA" for row in rows)


def masked_columns(db: Sql, table: Address, domain: str = "table") -> set[str] | None:
    """Gives the columns that a policy masks, through tags too. None when the role cannot be sure to see them all."""
    grants = db.arrow(f"show grants to role {quoted(current_role(db))}").to_pylist()
    if not any((grant["privilege"], grant["granted_on"]) == ("APPLY MASKING POLICY", "ACCOUNT") for grant in grants):
        return None
    rows = _references(db, table, domain)
    return {row["ref_column_name"] for row in rows if _policy(row).kind == MASKING and row["policy_status"] == "ACTIVE"}


def attach(db: Sql, target: str, attachments: Iterable[Attachment], label: object) -> None:
    """`target` is `table` or `schema`, and its name in SQL."""
    for attachment in sorted(attachments):
        _alter(db, f"alter {target} {attachment.set_sql()}", attachment, label)


def detach(db: Sql, target: str, attachments: Iterable[Attachment], label: object) -> None:
    for attachment in sorted(attachments):
        _alter(db, f"alter {target} {attachment.unset_sql()}", attachment, label)


def current_role(db: Sql) -> str:
    return str(db.value("select current_role()"))


def _alter(db: Sql, sql: str, attachment: Attachment, label: object) -> None:
    try:
        db.execute(sql)
    except WarehouseError as error:
        advice = (
            f"{label} has the {attachment}, which cannot be kept. If a grant is missing, run `grant apply on "
            f"{attachment.kind} {attachment.name} to role {current_role(db)}`, and grant usage on its database "
            "and schema."
        )
        raise PolicyError(f"{advice} ({error})", f"{advice} ({error.detail})") from None


def _references(db: Sql, table: Address, domain: str = "table") -> list[dict[str, Any]]:
    arguments = f"ref_entity_name => {literal(table.sql)}, ref_entity_domain => '{domain}'"
    function = f"{information_schema(table.parent.parent)}.policy_references"
    try:
        return list(db.arrow(f"select * from table({function}({arguments}))").to_pylist())
    except WarehouseError as error:
        if re.search("not authorized|insufficient privileges", error.detail, re.IGNORECASE):
            return []  # The answer to an owner who may apply none of them.
        raise


def _tags(db: Sql, function: str, target: Address, domain: str) -> list[dict[str, Any]]:
    database = target.parent if domain == "schema" else target.parent.parent
    try:
        sql = f"select * from table({information_schema(database)}.{function}({literal(target.sql)}, '{domain}'))"
        return list(db.arrow(sql).to_pylist())
    except WarehouseError as error:
        if "Unsupported feature" in error.detail:  # An edition without tags.
            return []
        raise


def _policy(row: dict[str, Any]) -> Attachment:
    column, name = row["ref_column_name"] or "", Address(row["policy_db"], row["policy_schema"], row["policy_name"])
    arguments = tuple(other for other in json.loads(row["ref_arg_column_names"] or "[]") if other != column)
    return Attachment(row["policy_kind"].lower().replace("_", " "), name, column, arguments)


def _tag(row: dict[str, Any]) -> Attachment:
    name = Address(row["tag_database"], row["tag_schema"], row["tag_name"])
    return Attachment(TAG, name, row["column_name"] or "", value=row["tag_value"] or "")
