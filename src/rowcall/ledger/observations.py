"""The ledger's record of what dbt's nodes read and make without declaring it, and of its sources' freshness rules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec import json

from rowcall.dbt_project.freshness import FreshnessRule
from rowcall.dbt_project.observations import Undeclared
from rowcall.ledger.records import read_records, write_records
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class _Entry:
    node_id: str
    undeclared: str


def read_undeclared(db: Sql) -> dict[str, Undeclared]:
    entries = read_records(db, "observations", _Entry)
    return {entry.node_id: json.decode(entry.undeclared, type=Undeclared) for entry in entries}


def write_undeclared(db: Sql, before: Mapping[str, Undeclared], after: Mapping[str, Undeclared]) -> None:
    old, new = ([_Entry(id, json.encode(each).decode()) for id, each in some.items()] for some in (before, after))
    write_records(db, "observations", "node_id", old, new)


def read_freshness_rules(db: Sql) -> list[FreshnessRule]:
    return read_records(db, "freshness", FreshnessRule, "order by name")


def write_freshness_rules(db: Sql, rules: Iterable[FreshnessRule]) -> None:
    write_records(db, "freshness", "node_id", read_freshness_rules(db), rules)
