"""Maps the names that Snowflake cannot store to those that it can."""

from rowcall.core.names import LONGEST_NAME, own_column, snowflake_column, stored_name
from rowcall.warehouse.interface import LedgerHooks, Sql


class ColumnNames:
    """Remembers the columns whose names were cut to Snowflake's length, so that Rowcall knows them by their own."""

    def __init__(self, db: Sql, ledger: LedgerHooks) -> None:
        self._db, self._ledger = db, ledger
        self._long: dict[str, str] = {}
        """Each long name, by its short one."""
        self._unsaved: set[str] = set()

    def stored(self, name: str) -> str:
        short = snowflake_column(name)
        if len(name) > LONGEST_NAME and short not in self._long:
            self._long[short] = name
            self._unsaved.add(short)
        return stored_name(short)

    def own(self, stored: str) -> str:
        short = stored.lower()
        if len(short) == LONGEST_NAME and short not in self._long:
            self._long[short] = self._ledger.get_state(self._db, f"column:{short}") or short
        return self._long.get(short) or own_column(short)

    def save(self) -> None:
        """Enters the long names in the ledger. Call it before the DDL that may create their columns."""
        for short in sorted(self._unsaved):
            self._ledger.set_state(self._db, f"column:{short}", self._long[short])
        self._unsaved.clear()
