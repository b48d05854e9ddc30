"""A build's `on-run-start` and `on-run-end`. The second is owed until it has passed, also after a kill."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from rowcall.core.attention import Attention
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.ledger.state import get_state, set_state
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.layer import NodeResult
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


def end_run(session: DbtSession, due: Sequence[Node], results: Iterable[NodeResult]) -> list[Attention]:
    try:
        session.fire("on-run-end", [node.id for node in due], [result.of_dbt for result in results if result.of_dbt])
    except TransientError:
        raise
    except RowcallError as error:
        return [Attention("error", "hook", "on-run-end", str(error), error.detail)]
    set_state(session.db, _RUN_IS_OPEN, "")
    return []
