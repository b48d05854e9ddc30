"""Keeps the rows that fail a test while they can still be read, and tells where to find them."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace

from msgspec import json

from rowcall.core.errors import unredacted
from rowcall.dbt_project.graph import Node
from rowcall.dbt_project.layer import NodeResult
from rowcall.ledger.failures import Failure, write_failures
from rowcall.transform.dbt_session import DbtSession
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.values import plain_rows

KEPT_ROWS = 100
_MOST_BYTES = 1 << 20


def keep_failing_rows(
    session: DbtSession, results: Mapping[str, NodeResult], due: Collection[str]
) -> dict[str, NodeResult]:
    """Gives the results, with the model and the command in each failing test's message."""
    graph, sandbox = session.graph, session.project.sandbox
    options = f" --sandbox {sandbox}" if sandbox else ""
    named, failures = dict(results), []
    for id, result in results.items():
        test = graph.nodes[id]
        if not (test.is_test and result.status in ("failed", "warned")):
            continue
        model = ", ".join(sorted(graph.nodes[subject].name for subject in graph.subjects(test)))
        ending = f", in {model}" if model else ""
        if failure := _failure(session, test, model, result):
            failures.append(failure)
            ending += f". `rowcall failures {shlex.quote(test.name)}{options}` shows more"
        first, *rest = (result.detail or result.message or "").split("\n", 1)
        detail = "\n".join([first + ending, *rest])
        named[id] = replace(result, message=f"{result.message}{ending}", detail=detail)
    write_failures(session.db, failures, standing=set() if sandbox else graph.nodes.keys() - set(due))
    return named


def _failure(session: DbtSession, test: Node, model: str, result: NodeResult) -> Failure | None:
    """Reads the rows that fail a test. Gives None for a test that ended in an error."""
    if not (failed := result.failed_test):
        return None
    if failed.sql is None:
        rows = [{"difference": unredacted(result.detail or "")}]
        return Failure(test.id, test.name, model, result.status, None, None, json.encode(rows).decode())
    db, sql = session.db, re.sub(r"\n\s*\n", "\n", failed.sql).strip()
    if failed.is_not_null:  # Its own column says nothing.
        sql = session.relocation.names.with_all_columns(sql)
    try:
        count = db.value(f"select count(*) from (\n{sql}\n) as failing")
        rows = plain_rows(db.arrow(f"select * from (\n{sql}\n) as failing limit {KEPT_ROWS}"))
    except WarehouseError:  # It may need what only dbt's connection had. The SQL is still of use.
        count, rows = failed.failures, []
    while len(text := _as_json(rows)) > _MOST_BYTES:
        rows = rows[: len(rows) // 2]
    return Failure(test.id, test.name, model, result.status, sql, count, text)


def _as_json(rows: object) -> str:
    return json.Encoder(decimal_format="number", enc_hook=str).encode(rows).decode()
