"""Ways to learn that a source of files has news."""

import logging
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from rowcall.config.file_pattern import is_marker
from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.sources.files import settling
from rowcall.sources.files.layouts import folder_of
from rowcall.sources.files.plan import Table
from rowcall.sources.files.stores import open_queue, open_store
from rowcall.sources.files.stores.interface import (
    Queue,
    QueueMessage,
    Store,
    StoredFile,
    list_files,
    split_url,
)
from rowcall.sources.files.stores.notifications import Hint, Unreadable, read_notification
from rowcall.sources.watching import Pending, Watcher

logger = logging.getLogger("rowcall.listener")

_FOLDER_SECONDS = 1
_REMOTE_SECONDS = 60


class _Announcer:
    """Makes a source's paths pending, each once a load could take it. So nothing that waits needs another event."""

    def __init__(self, name: str, source: FileSource, pending: Pending) -> None:
        self._pending = pending
        tables = Table.all_of(name, source)
        quiet = [(table, settling.quiet_seconds(source, table)) for table in tables]
        self._slow = [(t, seconds) for t, seconds in quiet if t.goes_by_folder or seconds > settling.FILE_SECONDS]
        longest = max(seconds for _, seconds in quiet)
        if longest > settling.LONGEST_PAUSE:  # The sweep at the start leaves what it finds still changing.
            pending.add_later("", None, longest)

    def add(self, paths: Iterable[str]) -> None:
        at_once = []
        for path in paths:
            job = settling.unfinished_below(path)
            slow = [(t, s) for t, s in self._slow if t.takes(path) or (t.goes_by_folder and job is not None)]
            for table, seconds in slow:
                delivery = job if job is not None else folder_of(path) if table.goes_by_folder else path
                self._pending.add_later(f"{table.name}/{delivery}", path, seconds)
            if (not slow and not is_marker(path)) or any(table.is_end_marker(path) for table, _ in self._slow):
                at_once.append(path)
        if at_once:
            self._pending.add(at_once)


class QueueWatcher(Watcher):
    """One for each queue, which several sources may share.

    A message is deleted once its paths are pending. If the listener dies then, the sweep at its next start
    finds them.
    """

    def __init__(self, sources: Mapping[str, FileSource], pending: Mapping[str, Pending], unreadable: Path) -> None:
        self.name = ", ".join(sources)
        self._sources, self._pending, self._unreadable = sources, pending, unreadable
        self._announcers = {name: _Announcer(name, source, pending[name]) for name, source in sources.items()}

    @cached_property
    def _queue(self) -> Queue:
        return open_queue(next(iter(self._sources.values())))

    def look(self) -> float:
        messages = self._queue.receive()
        for message in messages:
            try:
                hints = read_notification(message.body)
            except Unreadable as error:
                logger.warning("%s: a message was set aside in %s: %s.", self.name, self._set_aside(message), error)
            else:
                for hint in hints:
                    self._route(hint)
        if messages:
            self._queue.delete(messages)
        return 0

    def _route(self, hint: Hint) -> None:
        for name, source in self._sources.items():
            bucket, prefix = split_url(source.url or "")
            if bucket != hint.bucket:
                continue
            if hint.is_folder and (hint.key.startswith(prefix) or prefix.startswith(f"{hint.key}/")):
                self._pending[name].add(None)
            elif hint.key.startswith(prefix) and (path := hint.key.removeprefix(prefix)):
                self._announcers[name].add([path])

    def _set_aside(self, message: QueueMessage) -> Path:
        self._unreadable.mkdir(parents=True, exist_ok=True)
        path = self._unreadable / f"{sha256(message.id.encode()).hexdigest()[:16]}.txt"
        path.write_text(message.body, encoding="utf-8", errors="backslashreplace")
        return path


class ListingWatcher(Watcher):
    """For a source with no queue: it compares each listing with the one before."""

    precedes_sweep = True

    def __init__(self, project: Project, name: str, pending: Pending) -> None:
        self.name = name
        self._project, self._source, self._pending = project, project.source_of(name, FileSource), pending
        self._announcer = _Announcer(name, self._source, pending)
        self._announced: dict[str, StoredFile] | None = None
        self._previous: dict[str, StoredFile] = {}
        self._has_failed = False

    @cached_property
    def _store(self) -> Store:
        return open_store(self._project, self._source)

    def look(self) -> float:
        started, is_late, self._has_failed = time.monotonic(), self._has_failed, True
        listing = list_files(self._store, may_be_missing=not self._announced)
        self._has_failed = False
        is_folder = not self._source.is_remote
        if self._announced is None:
            self._announced = {path: file for path, file in listing.items() if not self._store.is_being_written(file)}
            if is_late:  # The sweep at the start has not seen what this first listing holds.
                self._pending.add(None)
        # In a folder a file shows while it is still being written, so it must hold still for one round.
        changed = [
            path
            for path in listing.keys() | self._announced.keys()
            if listing.get(path) != self._announced.get(path)
            and (not is_folder or listing.get(path) == self._previous.get(path))
            and not (path in listing and self._store.is_being_written(listing[path]))
        ]
        for path in changed:
            self._announced.pop(path, None)
        self._announced |= {path: listing[path] for path in changed if path in listing}
        self._previous = listing
        self._announcer.add(sorted(changed))
        if self._source.poll_every:
            return self._source.poll_every.total_seconds()
        # A large listing is taken less often, so that it costs a twentieth of the time at most.
        return max(_FOLDER_SECONDS if is_folder else _REMOTE_SECONDS, 20 * (time.monotonic() - started))
