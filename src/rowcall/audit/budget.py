"""Holds the checks of large tables on a remote warehouse to a share of the time that dbt takes.

Each build earns that share of its nodes' seconds. The checks that wait are served in turn, each once the balance covers
what it took last time, so the dearest is not passed over for good.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec import json

from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Sql

_STATE = "audit_budget"
_LEAST_SECONDS, _UNKNOWN_SECONDS = 1, 60


@dataclass
class Budget:
    balance: float = 0
    costs: dict[str, float] = field(default_factory=dict)
    """The seconds that each check took, with the one that has waited longest first."""

    @classmethod
    def read(cls, db: Sql) -> "Budget":
        return json.decode(get_state(db, _STATE) or "{}", type=cls)

    def save(self, db: Sql, checks: Collection[str]) -> None:
        """It forgets all but `checks`."""
        self.costs = {check: seconds for check, seconds in self.costs.items() if check in checks}
        if self.costs or get_state(db, _STATE):
            set_state(db, _STATE, json.encode(self).decode())

    def admit(self, waiting: Collection[str]) -> set[str]:
        """Gives those that may run now, and takes their cost from the balance."""
        admitted = set()
        self.costs |= {check: _UNKNOWN_SECONDS for check in waiting if check not in self.costs}
        for check in (check for check in self.costs if check in waiting):
            if (cost := max(self.costs[check], _LEAST_SECONDS)) > self.balance:
                break
            self.balance -= cost
            admitted.add(check)
        return admitted

    @contextmanager
    def timing(self, check: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.costs.pop(check, None)
        self.costs[check] = time.monotonic() - started
