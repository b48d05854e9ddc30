"""The ledger's record of who overruled or repaired what."""

import getpass
import os
import socket
from datetime import datetime

from rowcall.core.relation import Relation
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Sql


def record_command(db: Sql, command: str, outcome: str) -> None:
    """Call it in the transaction that makes the change, if there is one. Neither text may hold a row value."""
    entry = {
        "ran_at": tick(db),
        "ran_by": f"{user_name()}@{socket.gethostname()}",
        "command": command,
        "outcome": outcome,
    }
    db.landing.insert(Relation("rowcall", "commands"), [entry])


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def last_run_of(db: Sql, command: str) -> tuple[datetime, str] | None:
    """When it last ran, and its outcome."""
    rows = db.landing.rows("select ran_at, outcome from rowcall.commands where command = ? order by 1 desc", [command])
    return (rows[0][0], rows[0][1]) if rows else None
