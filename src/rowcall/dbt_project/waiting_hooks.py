"""Decides which statements of a model's hooks wait for its publication, since they would pass unchecked rows on."""

from collections.abc import Collection
from dataclasses import dataclass, field

from rowcall.core.relation import Relation


@dataclass(frozen=True)
class Effect:
    """What one statement of a hook does, with every name in full."""

    sql: str
    names: frozenset[Relation]
    writes: frozenset[Relation]
    changes_rows: bool
    exports: bool


@dataclass
class WaitingHooks:
    """Statements that write elsewhere wait together, in their order, and so does what then builds on them.

    They cannot wait for a later statement that needs them or changes the model's own rows. Then they run before it.
    """

    working_copy: Relation
    needed: Collection[Relation]
    """The tables that later nodes of the build read, so that a write to them cannot wait."""
    waiting: list[Effect] = field(default_factory=list)
    _scratch: set[Relation] = field(default_factory=set)
    """The other tables that have been written already."""

    def take(self, effect: Effect) -> list[str]:
        """Gives the statements to run now, which may be none."""
        elsewhere = effect.writes - {self.working_copy}
        must_run = self.working_copy in effect.writes and effect.changes_rows
        must_run |= any(table in self.needed or table in self._scratch for table in elsewhere)
        if must_run:
            return self.run(effect)
        if elsewhere or effect.exports or self._builds_on_waiting(effect):
            self.waiting.append(effect)
            return []
        return [effect.sql]

    def run(self, effect: Effect) -> list[str]:
        """For a statement that cannot wait. Gives it after those that wait, if it needs them or would change them."""
        changes_own_rows = self.working_copy in effect.writes and effect.changes_rows
        effects = [effect]
        if changes_own_rows or self._builds_on_waiting(effect):
            is_needed = self._builds_on_waiting(effect) or any(self.working_copy in e.names for e in self.waiting)
            if is_needed:
                effects, self.waiting = [*self.waiting, effect], []
        self._scratch.update(table for each in effects for table in each.writes if table != self.working_copy)
        return [each.sql for each in effects]

    def _builds_on_waiting(self, effect: Effect) -> bool:
        return any(effect.names & each.writes for each in self.waiting)
