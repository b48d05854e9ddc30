"""Ties a catalog to one ledger. Two would each take the other's versions for leftovers, and drop them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from rowcall.core.errors import SettingsError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import LedgerHooks, Loading

_SERVES = "catalog"


@dataclass
class Ownership:
    landing: Loading
    hooks: LedgerHooks
    catalog: str
    host: str

    @cached_property
    def marker(self) -> Relation:
        """A view whose name is the ledger's id."""
        return Relation(LEDGER, f"ledger_{self.get('id')}")

    def get(self, name: str) -> str | None:
        return self.hooks.get_state(self.landing, name)

    def set(self, name: str, value: str) -> None:
        if (self.get(name) or "") != value:
            self.hooks.set_state(self.landing, name, value)

    def note(self) -> None:
        self.set(_SERVES, self._place)

    def check(self, relations: Collection[Relation]) -> None:
        """`relations` are all that the catalog has."""
        if self.marker in relations:
            return
        if others := [each for each in relations if each.schema == LEDGER and each.name.startswith("ledger_")]:
            raise SettingsError(
                f"Rowcall builds the catalog {self.catalog} with another ledger than the one in `path`. Run this on "
                f"the machine that has that file. If it is lost, drop the view {self.catalog}.{others[0]}: the next "
                "build then takes the tables as they stand."
            )
        if (served := self.get(_SERVES)) not in (None, self._place):
            raise SettingsError(f"The file in `path` is the ledger of {served}. Give this target a `path` of its own.")

    @property
    def _place(self) -> str:
        return f"the catalog {self.catalog} on {self.host}"
