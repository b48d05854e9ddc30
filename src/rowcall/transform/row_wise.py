"""Tells whether a snapshot's rows each come from one row of one raw table, so that a file touches no other's."""

import json
from collections.abc import Iterable
from datetime import datetime

from sqlglot import exp

from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.audit import read_models
from rowcall.ledger.state import get_state, set_state, utc_now
from rowcall.lineage.reading import Unreadable, parse
from rowcall.transform.dbt_session import DbtSession
from rowcall.warehouse.interface import Session

# An unknown function may be an aggregate, or read another table.
_MIXES_ROWS = (exp.Join, exp.AggFunc, exp.Anonymous, exp.Window, exp.Group, exp.Distinct, exp.Limit, exp.SetOperation)


def note_code(db: Session, graph: Graph, nodes: Iterable[Node]) -> None:
    """Notes, before snapshots are built, since when they and their ancestors have had their code."""
    for node in nodes:
        if node.kind == "snapshot" and not _unedited_since(db, graph, node):
            set_state(db, _key(node), json.dumps([graph.code_with_ancestors(node.id), utc_now().isoformat()]))


def follows_rows_since(session: DbtSession, node: Node, moment: datetime) -> bool:
    """An edit since then could have shown an old row in a new form, and so could the clock."""
    graph, compiled = session.graph, {id: model.sql_text for id, model in read_models(session.db).items()}
    unedited = _unedited_since(session.db, graph, node)
    ancestry = [graph.nodes[id] for id in graph.upstream([node.id])]
    return bool(unedited and unedited < moment) and all(
        not each.parents
        if each.kind == "source"
        else len(each.parents) == 1
        and not (each.rebuild_every is not None or (each.is_stateful and each is not node))
        and _is_row_wise(compiled.get(each.id), session.db.dialect)
        for each in ancestry
    )


def _is_row_wise(sql: str | None, dialect: str) -> bool:
    try:
        tree = parse(sql or "", dialect)
    except Unreadable:
        return False
    holders = (select.find_ancestor(exp.From, exp.CTE, exp.Select) for select in tree.find_all(exp.Select))
    return not tree.find(*_MIXES_ROWS) and not any(isinstance(holder, exp.Select) for holder in holders)


def _unedited_since(db: Session, graph: Graph, node: Node) -> datetime | None:
    code, since = json.loads(get_state(db, _key(node)) or "[null, null]")
    return datetime.fromisoformat(since) if code == graph.code_with_ancestors(node.id) else None


def _key(node: Node) -> str:
    return f"code_since:{node.id}"
