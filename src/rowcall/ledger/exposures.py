"""The dbt project's exposures, such as dashboards, as the last build saw them."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import json

from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Sql

Exposures = Mapping[str, Sequence[str]]
"""By each exposure's name, the ids of the nodes that it reads."""
_STATE = "exposures"


def read_exposures(db: Sql) -> Exposures:
    return json.decode(get_state(db, _STATE) or "{}", type=dict[str, list[str]])


def write_exposures(db: Sql, exposures: Exposures) -> None:
    if exposures != read_exposures(db):
        set_state(db, _STATE, json.encode(exposures).decode())


def exposures_on(exposures: Exposures, node_ids: Collection[str]) -> list[str]:
    """Gives the names of those that read one of these nodes."""
    return sorted(name for name, reads in exposures.items() if any(id in node_ids for id in reads))
