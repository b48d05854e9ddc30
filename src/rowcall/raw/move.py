"""Moves raw tables to where their source's `schema` now puts them. Their rows may exist nowhere else."""

from collections.abc import Mapping

from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.ledger import tables as ledger
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Session


def move_tables(db: Session, source: str, moves: Mapping[Relation, Relation]) -> list[str]:
    """Moves none if a place is taken. It is safe to interrupt and to repeat. Gives a note for each. Runs DDL."""
    existing, owners = db.relations(), ledger.read_tables(db)
    for old, new in moves.items():
        is_halfway = old not in existing and new in owners and owners[new].source == source
        if new in existing and not is_halfway:
            raise RowcallError(
                f"`schema` would move {old} to {new}, which exists, so nothing was moved or loaded. If another tool "
                f"loads that, stop it and rename its table. Or put `schema` back."
            )
    for old, new in moves.items():
        if old in existing:
            progress.say(f"Moving {old} to {new}")
            ledger.claim(db, source, new, exists=False)
            db.move(old, new)
        with db.transaction():
            ledger.record_move(db, old, new)
            ledger.mark_changed(db, new, tick(db))
    return [f"Moved {old} to {new}." for old, new in moves.items() if old in existing]
