"""The listener: watches every source, and turns what arrives into Prefect events."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from datetime import timedelta

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.retries import doubling_pause
from rowcall.events import announce
from rowcall.events.dispatch import Dispatcher, Server
from rowcall.sources.kinds import KINDS, load_flows, open_sources
from rowcall.sources.watching import Pending, Watcher

logger = logging.getLogger("rowcall.listener")

_HEALTH_SECONDS = 5
_LONGEST_PAUSE = 60


class ServerWatcher(Watcher):
    """Asks for a sweep when the server is back: events that were on their way when it went are lost."""

    name = "Prefect"

    def __init__(self, server: Server, sweep: Pending) -> None:
        self._server, self._sweep, self._was_up = server, sweep, True

    def look(self) -> float:
        is_up = self._server.is_up()
        if self._was_up and not is_up:
            self._server.outages += 1
            logger.warning("The Prefect server cannot be reached. Arrivals wait until it is back.")
        elif is_up and not self._was_up:
            logger.info("The Prefect server is back.")
            self._sweep.add(None)
        self._was_up = is_up
        return _HEALTH_SECONDS


@contextmanager
def listening(project: Project) -> Iterator[None]:
    """Listens, in threads, for the length of the block. It starts with a sweep, for what came while it was away."""
    stop, server, sweep = threading.Event(), Server(), Pending()
    dispatchers = _dispatchers(project, server, stop)
    target = {"target": project.target}
    watchers: list[Watcher] = [
        ServerWatcher(server, sweep),
        Dispatcher(server, sweep, stop, announce.SWEEP_WANTED, announce.resource(project, "listener"), "sweep", target),
        *dispatchers.values(),
    ]
    for settings, kind in KINDS.items():
        if inboxes := {
            name: dispatcher for name, dispatcher in dispatchers.items() if type(project.sources[name]) is settings
        }:
            watchers += kind.watch(project, inboxes)
    first_looks = [(watcher, _start(watcher, stop)) for watcher in watchers]
    try:
        for watcher, looked in first_looks:
            if watcher.precedes_sweep:
                looked.wait()
        sweep.add(None)
        yield
    finally:
        stop.set()


def describe(project: Project) -> list[str]:
    """How each source is watched, a line each."""
    return [
        f"{name}: {source.how_watched if source.settings.is_on else 'off, since its url is empty'}"
        for name, source in open_sources(project).items()
    ]


def _dispatchers(project: Project, server: Server, stop: threading.Event) -> dict[str, Dispatcher]:
    sources = open_sources(project)
    return {
        name: Dispatcher(
            *(server, Pending(), stop, announce.ARRIVED, announce.resource(project, name)),
            flow=flow.replace("_", "-"),
            parameters={"source": name, "target": project.target},
            min_interval=(project.sources[name].min_interval or timedelta()).total_seconds(),
            repeats_itself=sources[name].repeats_itself,
        )
        for name, flow in load_flows(project).items()
    }


def _start(watcher: Watcher, stop: threading.Event) -> threading.Event:
    """A watcher that fails tries again, and stops no other. The event is set after its first round."""
    looked = threading.Event()

    def watch() -> None:
        failures, pause = 0, 0.0
        while not stop.wait(pause):
            try:
                pause, failures = watcher.look(), 0
            except Exception as error:
                failures += 1
                pause = doubling_pause(failures, _LONGEST_PAUSE)
                # Only our own messages are known to hold no secret.
                reason = error if isinstance(error, RowcallError) else f"{type(error).__name__}."
                if not stop.is_set():
                    logger.warning("%s: %s Trying again in %d s.", watcher.name, reason, pause)
            looked.set()

    threading.Thread(target=copy_context().run, args=(watch,), name=f"watch {watcher.name}", daemon=True).start()
    return looked
