"""Watches a Postgres source's replication slot for the listener."""

import time
from datetime import timedelta
from functools import cached_property

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.pauses import paused
from rowcall.ledger.postgres import slot_name
from rowcall.sources.postgres.poll import SlotPoller
from rowcall.sources.watching import Inbox, Watcher

_POLL_SECONDS = 1
_ALERT_SECONDS = 3600
_PAUSE_SECONDS = 15


class SlotWatcher(Watcher):
    def __init__(self, project: Project, name: str, inbox: Inbox) -> None:
        self.name, self._project, self._inbox = name, project, inbox
        self._next_alert = 0.0
        self._was_paused, self._pause_known_until = False, time.monotonic() + _PAUSE_SECONDS

    @cached_property
    def _slot(self) -> SlotPoller:
        with open_warehouse(self._project).read() as db:
            return SlotPoller(self.name, self._project.source_of(self.name, PostgresSource), slot_name(db, self.name))

    def _is_paused(self) -> bool:
        """Its news would start run after run. Where `min_interval` spaces those, the warehouse is left asleep."""
        interval = self._project.sources[self.name].min_interval or timedelta()
        if interval.total_seconds() < _PAUSE_SECONDS and time.monotonic() > self._pause_known_until:
            with open_warehouse(self._project).read() as db:
                self._was_paused = self.name in paused(db, "source")
            self._pause_known_until = time.monotonic() + _PAUSE_SECONDS
        return self._was_paused

    def look(self) -> float:
        if self._inbox.is_busy:  # The run on its way will take what waits in the log.
            return _POLL_SECONDS
        result = self._slot.poll()
        if result.is_due and not self._is_paused():
            self._inbox.pending.add(None)
        for item in result.status.attention:
            if item.alert and time.monotonic() > self._next_alert:
                self._inbox.alert(item)
                self._next_alert = time.monotonic() + _ALERT_SECONDS
        return _POLL_SECONDS
