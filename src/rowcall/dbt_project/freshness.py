"""Reads dbt's `freshness` rules."""

import json
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rowcall.dbt_project.graph import Graph
from rowcall.dbt_project.project import DbtProject


@dataclass(frozen=True)
class FreshnessRule:
    """`ledger/schema/freshness.sql` explains each field."""

    node_id: str
    name: str
    relation: str | None
    query: str | None
    criteria: str

    def limit(self, name: str) -> timedelta | None:
        """Gives `warn_after` or `error_after`."""
        given = json.loads(self.criteria).get(name) or {}
        is_set = given.get("count") is not None and given.get("period")
        return timedelta(**{f"{given['period']}s": given["count"]}) if is_set else None


def read_rules(dbt: DbtProject, graph: Graph) -> list[FreshnessRule]:
    rules = []
    for id, source in dbt.manifest.sources.items():
        if id in graph.nodes and source.has_freshness:
            node, criteria = graph.nodes[id], json.dumps(source.freshness.to_dict())
            rules.append(
                FreshnessRule(id, node.name, str(node.home) if node.is_named else None, _query(source), criteria)
            )
    return rules


def _query(source: Any) -> str | None:
    if source.loaded_at_query:
        query = re.sub(r"\{\{-?\s*this\s*-?\}\}", lambda _: str(source.relation_name), source.loaded_at_query)
        return f"select (\n{query.strip().rstrip(';')}\n)"
    where = f" where {source.freshness.filter}" if source.freshness.filter else ""
    return (
        f"select max({source.loaded_at_field}) from {source.relation_name}{where}" if source.loaded_at_field else None
    )
