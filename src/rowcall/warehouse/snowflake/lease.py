"""The write lock, for workers on any number of machines: one row that names its holder until a time.

Time is Snowflake's, so workers' clocks do not matter. A holder renews the row in the background; one that has
died stops doing so, and another takes over. A holder that only seemed dead finds out before it commits.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import uuid4

import tenacity

from rowcall.core import progress
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Parameters
from rowcall.warehouse.snowflake.connection import Connection

LEASE = Relation(LEDGER, "lease")
# Made together with its row: Snowflake enforces no key that would keep two workers from each inserting one.
CREATE_LEASE = (
    f"create table if not exists {LEASE} as select cast(null as varchar) as holder,"
    " cast(null as varchar) as machine, cast(null as timestamp_ntz) as expires_at, cast(null as varchar) as journal"
)
_LONGEST_PAUSE_SECONDS = 5


class LeaseLost(TransientError):
    def __init__(self) -> None:
        super().__init__(
            "This run was silent for longer than `lease_timeout`, and another took over the warehouse. "
            "It has stopped writing; the next run goes on from the last commit."
        )


class Lease:
    def __init__(self, connection: Connection, connect: Callable[[], Connection], timeout: timedelta) -> None:
        self.token = uuid4().hex
        self._connection, self._connect = connection, connect
        self._seconds = int(timeout.total_seconds())
        self._extend = f"update {LEASE} set expires_at = dateadd(second, {self._seconds}, sysdate())"
        self._renewed_at, self.is_released = 0.0, False
        self._connection_lock = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Waits for its turn. Gives true when the last holder never let go, and so may have left things behind."""
        done = threading.Event()
        renewals = threading.Thread(target=self._keep_alive, args=[done], name="rowcall-lease", daemon=True)
        try:
            was_abandoned = self._acquire()
            renewals.start()
            yield was_abandoned
        finally:
            done.set()
            if renewals.is_alive():
                renewals.join()
            with suppress(RowcallError):  # It then expires.
                if not self.is_released:
                    self._change(f"update {LEASE} set holder = null, machine = null where holder = ?", [self.token])
            self._connection.close()

    def renew(self, inside: Connection | None = None, **columns: str | None) -> None:
        """Also sets these columns. In a transaction it locks the row: nobody can take over before the commit."""
        started, more = time.time(), "".join(f", {name} = ?" for name in columns)
        if not self._change(f"{self._extend}{more} where holder = ?", [*columns.values(), self.token], inside):
            self._renewed_at = 0
            raise LeaseLost
        if inside is None:
            self._renewed_at = started

    def check(self) -> None:
        """Costs nothing while renewals succeed. The wall clock is used because it goes on while a machine sleeps."""
        if not 0 <= time.time() - self._renewed_at < self._seconds / 2:
            self.renew()

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(tenacity.TryAgain),
        wait=tenacity.wait_exponential(multiplier=0.2, max=_LONGEST_PAUSE_SECONDS),
    )
    def _acquire(self) -> bool:
        take, holder = f"{self._extend}, holder = ?, machine = ? where", [self.token, socket.gethostname()]
        self._renewed_at = time.time()
        if self._change(f"{take} holder is null", holder):
            return False
        if self._change(f"{take} expires_at < sysdate()", holder):
            return True
        with self._connection.run(f"select machine from {LEASE}") as cursor:
            rows = cursor.fetchall()
        if not rows:
            raise RowcallError(f"{LEASE} has lost its row. Drop that table, and Rowcall creates it again.")
        progress.say(f"Waiting for a run on {rows[0][0] or 'another machine'} to finish with the warehouse")
        raise tenacity.TryAgain

    def _keep_alive(self, done: threading.Event) -> None:
        while not done.wait(self._seconds / 4):
            with suppress(RowcallError):  # The next commit finds out whether it mattered.
                self.renew()

    def _change(self, sql: str, parameters: Parameters, inside: Connection | None = None) -> int:
        if inside:
            with inside.run(sql, parameters) as cursor:
                return cursor.rowcount or 0
        with self._connection_lock:
            if self._connection.is_broken:
                self._connection.close()
                self._connection = self._connect()
            return self._change(sql, parameters, self._connection)
