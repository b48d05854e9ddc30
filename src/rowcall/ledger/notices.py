"""Problems that need attention until a person has dealt with them, and that nothing else in the ledger shows."""

from rowcall.ledger.state import delete_state, set_state, states_with_prefix
from rowcall.warehouse.interface import Sql

_PREFIX = "notice:"
MAY_LACK_ROWS = "may lack rows:"
"""Before a node's id. It is dealt with by a full refresh, or by taking the table over as it is."""
UPGRADE = "upgrade"
"""What the upgrade repaired and found. The next build says it, once."""


def read_notices(db: Sql) -> dict[str, str]:
    """Each message, by its subject."""
    return states_with_prefix(db, _PREFIX)


def set_notice(db: Sql, subject: str, message: str) -> None:
    set_state(db, _PREFIX + subject, message)


def clear_notice(db: Sql, subject: str) -> None:
    delete_state(db, _PREFIX + subject)
