"""Says, before any build, what Rowcall will publish of a dbt project and what it cannot gate."""

from collections import Counter

from rowcall.config.project import Project
from rowcall.core.wording import counted
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.connect import open_warehouse
from rowcall.transform.dbt_session import parse

_NOUNS = {"incremental": "incremental model", "external": "external model"}


def describe_gate(project: Project) -> list[str]:
    """Gives the lines to print. It needs no connection to the warehouse."""
    graph = parse(project, DbtProject.of(project), open_warehouse(project))
    lines = []
    for name, nodes in graph.pipelines().items():
        how = (
            "each when it and its ancestors pass their checks"
            if nodes[0].is_published_alone
            else "all at once or not at all"
        )
        lines.append(f"The pipeline {name} publishes {counted(len(nodes), 'relation')}, {how}:")
        kinds = Counter(
            (f"{a.database}.{a.schema}".lstrip("."), str(node.materialized).replace("_", " "))
            for node in nodes
            for a in node.addresses
        )
        for schema in sorted({schema for schema, _ in kinds}):
            counts = (
                counted(n, _NOUNS.get(kind, kind)) for (where, kind), n in sorted(kinds.items()) if where == schema
            )
            lines.append(f"  {schema}: {', '.join(counts)}")
    if ungated := [node for node in graph.nodes.values() if node.ungated]:
        lines.append(f"Not gated: readers of these {len(ungated):,} can see unchecked rows. A table would be gated:")
        lines += [f"  {node.home or node.name}: {node.ungated}" for node in ungated]
    return lines or ["The project has no model to publish yet."]
