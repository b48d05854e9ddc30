"""Watches a Postgres source's replication slot for the listener."""

import time
from functools import cached_property

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.events import announce
from rowcall.events.dispatch import Lane
from rowcall.ledger.postgres import slot_name
from rowcall.postgres.watch import Watcher
from rowcall.warehouse import open_warehouse

_POLL_SECONDS = 1
_ALERT_SECONDS = 3600


class SlotWatcher:
    def __init__(self, project: Project, name: str, lane: Lane) -> None:
        self.name, self._project, self._lane = name, project, lane
        self._next_alert = 0.0

    @cached_property
    def _slot(self) -> Watcher:
        """The one time that the listener opens the warehouse."""
        with open_warehouse(self._project).read() as db:
            return Watcher(self.name, self._project.source_of(self.name, PostgresSource), slot_name(db, self.name))

    def look(self) -> float:
        if self._lane.is_busy:  # The run on its way will take what waits in the log.
            return _POLL_SECONDS
        sighting = self._slot.poll()
        if sighting.is_due:
            self._lane.pending.add(None)
        if sighting.status.retains_too_much and time.monotonic() > self._next_alert:
            self._lane.server.send(announce.WAL_RETAINED, self._lane.resource, {"message": sighting.status.problem})
            self._next_alert = time.monotonic() + _ALERT_SECONDS
        return _POLL_SECONDS
