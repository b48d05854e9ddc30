"""A session's transactions, which span Snowflake's tables and the ledger's that are in memory.

A session that holds the lease proves so with every commit.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rowcall.core.errors import RowcallError, TransientError
from rowcall.warehouse.interface import LedgerHooks, Loading, Parameters, WarehouseError
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.dialect import SnowflakeDialect
from rowcall.warehouse.snowflake.lease import Lease
from rowcall.warehouse.snowflake.ledger_cache import Facts, LedgerCache

_LONGEST_JOURNAL = 1 << 19


class Transactions(SnowflakeDialect, Loading):
    def __init__(self, connection: Connection, ledger: LedgerHooks, lease: Lease | None) -> None:
        self.connection, self.ledger, self.lease = connection, ledger, lease
        self.cache: LedgerCache | None = None
        self.facts: Facts | None = None
        self._journal: str | None = None
        """What the lease's row has."""
        self._has_begun = self._is_in_doubt = self._is_last = False

    @abstractmethod
    def _forget_readings(self) -> None:
        """Something has changed, or a change was rolled back."""

    def read_ledger(self, *, reads_all: bool = False) -> bool:
        """Starts to keep the ledger's small tables in memory. False if the ledger is not whole, or not current."""
        self.cache = cache = LedgerCache(self.ledger)
        core = [name for name, table in self.ledger.cached.items() if table.is_core or reads_all]
        try:
            facts = cache.read(self, self._fetch, core, with_journal=True)
        except WarehouseError:
            facts = None
        if not (facts and facts.database and self.ledger.is_current(self, set(self.ledger.tables))):
            self.stop_caching()
            return False
        self.facts, self._journal = facts, facts.journal
        if facts.journal and self.lease and not reads_all:  # The last holder was cut off.
            cache.read(self, self._fetch, self.ledger.cached.keys() - core, with_journal=True)
        return True

    def stop_caching(self) -> None:
        if self.cache:
            self.cache.close()
        self.cache = None

    def cached(self, table: str) -> Loading:
        if not (self.cache and table in (tables := self.ledger.cached)):
            return self
        if not self.cache.has(table):
            alike = [n for n, each in tables.items() if each.is_core == tables[table].is_core and not self.cache.has(n)]
            self.cache.read(self, self._fetch, alike, with_journal=not self.lease)
        return self.cache.local

    def save_journal(self) -> bool:
        """Makes the commits that are only in memory durable. Gives whether there were any."""
        if self.in_transaction or not (self.cache and self.lease) or (journal := self.cache.journal) == self._journal:
            return False
        if len(journal or "") > _LONGEST_JOURNAL:
            self.write_ledger()
        else:
            self.lease.renew(journal=journal)
            self._journal = journal
        return True

    def write_ledger(self, *, releases: bool = False) -> None:
        """Brings the ledger's tables to what is in memory. With `releases`, the same commit gives up the lease."""
        if self.cache and self.lease and not self._is_in_doubt and (self.cache.changes or self._journal):
            self._is_last = releases
            with self.joined_transaction():
                self._merge()
            self.lease.is_released = releases

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Snowflake's own begins with the first statement that writes there."""
        self.require_no_transaction()
        if self._is_in_doubt:
            raise TransientError("It is not known whether the last commit has reached Snowflake.")
        self.in_transaction, cache = True, self.cache
        if cache:
            cache.begin()
        try:
            yield
            self.commit()
        except BaseException:
            if cache and not self._is_in_doubt:
                cache.roll_back()
            if self._has_begun:
                with suppress(RowcallError):  # A lost connection has rolled back already.
                    self._send("rollback")
                self._forget_readings()
            raise
        finally:
            self.in_transaction = self._has_begun = False

    def commit(self) -> None:
        if self._has_begun:
            if self.cache and (self.cache.local.has_written or len(self.cache.journal or "") > _LONGEST_JOURNAL):
                self._merge()
            journal = self.cache.journal if self.cache else self._journal
            if self.lease:
                columns = {"journal": journal} if journal != self._journal else {}
                self.lease.renew(self.connection, **columns, **dict.fromkeys(("holder", "machine") * self._is_last))
            self._is_in_doubt = True
            try:
                self._send("commit")
            except WarehouseError:
                self._is_in_doubt = False
                raise
            self._journal = journal
        if self.cache:
            self.cache.commit()
        self._is_in_doubt = False

    def _before(self, sql: str) -> bool:
        """A statement that names a table which is kept in memory must find Snowflake's as that is."""
        if names_the_ledger := bool(self.cache and self.lease and self.cache.named_in(sql)):
            self.write_ledger()
        return names_the_ledger

    def _merge(self) -> None:
        assert self.cache
        self._begin()
        for merge, parameters in self.cache.merges(self):
            self._send(merge, parameters)
        self.cache.note_merged()

    def _begin(self) -> None:
        if not self._has_begun:
            self._send("begin")
            self._has_begun = True

    def _send(self, sql: str, parameters: Parameters = ()) -> int:
        with self.connection.run(sql, parameters) as cursor:
            return cursor.rowcount or 0

    def _fetch(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        with self.connection.run(sql, parameters) as cursor:
            return list(cursor.fetchall())
