"""The hooks that Rowcall runs. `on-run-end` and post-hooks are owed until they have passed, also after a kill."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from rowcall.core.attention import Attention
from rowcall.core.errors import RowcallError, contained
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.dbt_project.layer import NodeResult
from rowcall.dbt_project.run_hooks import When
from rowcall.dbt_project.statements import read_statements
from rowcall.ledger.state import get_state, set_state
from rowcall.publishing.apply import apply
from rowcall.publishing.plan import Plan
from rowcall.publishing.state import State
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.gate import entries_of
from rowcall.warehouse.interface import Session, WarehouseError

_RUN_IS_OPEN = "run_is_open"


def is_run_open(db: Session) -> bool:
    return bool(get_state(db, _RUN_IS_OPEN))


def start_run(session: DbtSession, due: Sequence[Node], existing: Collection[Relation]) -> None:
    """As dbt does, it first makes the schemas, which hooks may name."""
    schemas = {(relation.database, relation.schema) for relation in existing}
    missing = (n for n in due if n.home and n.home in n.addresses and (n.home.database, n.home.schema) not in schemas)
    for schema in sorted({session.relocation.home_schema(node) for node in missing}):
        with suppress(WarehouseError):  # It may exist, and be another role's. If not, publishing says so.
            session.db.ddl(f"create schema if not exists {schema}")
    set_state(session.db, _RUN_IS_OPEN, "true")
    session.fire("on-run-start", [node.id for node in due])


def fire(session: DbtSession, when: When, due: Sequence[Node], results: Collection[NodeResult] = ()) -> list[Attention]:
    """Gives the hook's error, if it fails."""
    errors: list[Attention] = []
    with contained(lambda error: errors.append(Attention.of("error", "hook", when, error))):
        session.fire(when, [node.id for node in due], results)
    return errors


def end_run(session: DbtSession, due: Sequence[Node], results: Collection[NodeResult]) -> list[Attention]:
    if not (errors := fire(session, "on-run-end", due, results)):
        set_state(session.db, _RUN_IS_OPEN, "")
    return errors


def run_post_hooks(
    session: DbtSession, state: State, published: Iterable[Node], written: set[Relation]
) -> list[Attention]:
    """Runs those that waited for a publication. One that fails is tried again by the next build.

    It adds the tables that they write to `written`.
    """
    db, errors = session.db, []
    for node in published:
        failures: list[RowcallError] = []
        left = [sql for entry in entries_of(node, state) for sql in json.loads(entry.hooks or "[]")]
        with contained(failures.append):
            while left:
                statements = read_statements(left[0], session.relocation.names)
                written.update(each.relation for statement in statements for each in statement.writes)
                db.enter_dbt_schema()
                db.ddl(left.pop(0))
                entry = replace(entries_of(node, state)[0], hooks=json.dumps(left) if left else None)
                apply(db, state, Plan(entries={entry.relation: entry}))
        prefix = "it is published, but a post-hook then failed: "
        errors += [Attention.of("error", node.kind, node.name, failure, prefix) for failure in failures]
    return errors
