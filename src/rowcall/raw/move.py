"""Follows a move: of raw tables to another `schema`, or of their files to other paths. No value changes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime

import pyarrow as pa

from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.names import FILE, MODIFIED
from rowcall.core.relation import Relation
from rowcall.ledger import tables as ledger
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.spool import Spool


def move_tables(db: Loading, source: str, moves: Mapping[Relation, Relation]) -> list[str]:
    """Moves the tables, whose rows may exist nowhere else, and gives a note for each. Runs DDL.

    It moves none if a place is taken, and is safe to interrupt and to repeat.
    """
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


@contextmanager
def prepare_relabel(
    db: Loading, table: Relation, files: Mapping[str, tuple[str, datetime]]
) -> Iterator[Callable[[], object]]:
    """Gives a way, for a transaction, to give each file's rows a new path and a latest time. Runs DDL.

    `_fivetran_synced` stays as it is.
    """
    if not files or FILE not in db.columns(table):
        yield lambda: None
        return
    paths, times = zip(*files.values(), strict=True)
    rows = pa.table({"old_path": list(files), "new_path": paths, "latest": times})
    file, modified = db.quote(FILE), db.quote(MODIFIED)
    columns = {"old_path": "text", "new_path": "text", "latest": "timestamp"}
    with closing(Spool(rows)) as spool, db.temp_table(spool, columns) as batch:
        yield lambda: db.execute(
            f"update {db.name(table)} as t set {file} = s.new_path, {modified} = least(t.{modified}, s.latest)"
            f" from {batch} as s where t.{file} = s.old_path"
        )
