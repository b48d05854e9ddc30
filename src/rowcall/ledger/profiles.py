"""The stored profiles of tables, and the commands that explain a table's next change."""

from collections.abc import Collection, Mapping

from rowcall.core.relation import Relation
from rowcall.ledger.state import delete_state, set_state, states_with_prefix
from rowcall.warehouse.interface import Sql

AN_UNLOAD, AN_ERASURE, A_TAKEOVER = "an unload", "an erasure", "a take-over"
EVERY_MODEL = ""
_EXPLAINED = "explained:"


def write_profiles(db: Sql, profiles: Mapping[str, str]) -> None:
    """Takes the JSON of each by its node's id."""
    for id, profile in profiles.items():
        db.cached("models").execute("update rowcall.models set profile = ? where node_id = ?", [profile, id])


def explain_change(db: Sql, table: Relation | None, by: str) -> None:
    """Notes what has changed a raw table, or without one any model. Call it in the transaction that does."""
    set_state(db, f"{_EXPLAINED}{table or EVERY_MODEL}", by)


def read_explanations(db: Sql) -> dict[str, str]:
    """Gives them by the names of the tables."""
    return states_with_prefix(db, _EXPLAINED)


def forget_explanations(db: Sql, tables: Collection[str]) -> None:
    if tables:
        delete_state(db, *(_EXPLAINED + table for table in tables))
