"""Brings the grants and foreign keys that a model declares to its address, and takes back what it no longer does."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import json

from rowcall.core.names import quoted
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.snowflake.catalog import Entry
from rowcall.warehouse.snowflake.description import Description, ForeignKey, read_foreign_keys
from rowcall.warehouse.snowflake.grants import Grant, read_grants, revoke
from rowcall.warehouse.snowflake.sql import SnowflakeSql

_STATE = "declared"


@dataclass(frozen=True)
class _Declared:
    grants: list[Grant] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)


class Declarations:
    """The ledger remembers them, since a table does not say who wanted a grant."""

    def __init__(self, db: SnowflakeSql) -> None:
        self._db = db

    @cached_property
    def _all(self) -> dict[str, _Declared]:
        return json.decode(self._db.ledger.get_state(self._db, _STATE) or "{}", type=dict[str, _Declared])

    def grants(self, address: Relation) -> list[Grant]:
        return self._all.get(str(address), _Declared()).grants

    def change(
        self, new: Mapping[Relation, Description], dropped: Iterable[Relation], old: Mapping[Relation, Entry]
    ) -> None:
        """Call it before the tables are replaced, so that a role which has lost its grant sees no new row."""
        db, before = self._db, dict(self._all)
        for address, description in new.items():
            grants = self.grants(address) if description.grants is None else description.grants
            if address in old and (withdrawn := set(self.grants(address)) - set(grants)):
                target = f"{old[address].kind} {old[address].address.sql}"
                revoke(db, target, withdrawn & read_grants(db, target))
            self._all[str(address)] = _Declared(grants, description.foreign_keys)
        gone = set(map(str, dropped))
        self._all = {name: each for name, each in self._all.items() if each != _Declared() and name not in gone}
        if self._all != before:
            db.ledger.set_state(db, _STATE, json.encode(self._all, order="sorted").decode())

    def link(self, replaced: Collection[Relation]) -> None:
        """A clone's foreign keys point at working copies, and those that point at a replaced table go with it."""
        db, names = self._db, set(map(str, replaced))
        for name, declared in self._all.items():
            if declared.foreign_keys and names & {name, *(key.parent for key in declared.foreign_keys)}:
                # Snowflake does not enforce them, so one whose table or key is not published holds nothing back.
                with suppress(WarehouseError):
                    table = db.address(Relation.parse(name))
                    present = read_foreign_keys(db, table)
                    for key in sorted(present.keys() - set(declared.foreign_keys)) if name in names else ():
                        db.execute(f"alter table {table.sql} drop constraint {quoted(present[key])}")
                    for key in sorted(set(declared.foreign_keys) - present.keys()):
                        with suppress(WarehouseError):
                            db.execute(f"alter table {table.sql} add {self._key_sql(key)}")

    def _key_sql(self, key: ForeignKey) -> str:
        own, theirs = (", ".join(map(quoted, names)) for names in (key.columns, key.parent_columns))
        parent = self._db.name(Relation.parse(key.parent))
        return f"foreign key ({own}) references {parent} ({theirs}){' rely' if key.is_relied_on else ''}"
