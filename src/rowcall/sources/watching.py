"""How a listener learns that a source has news, and what has arrived but not yet been handed to a run."""

import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Protocol

from rowcall.core.attention import Attention

QUIET_SECONDS = 0.3
_GATHER_SECONDS = 10
# Prefect takes 512 KB of parameters, and the run's own requests should not take long.
_BATCH_BYTES = 200_000
_BATCH_PATHS = 2_000
_MOST_PATHS = 100_000


@dataclass(frozen=True)
class Arrival:
    paths: list[str] | None
    """None: look at everything."""


class Pending:
    """Gathers a burst into one arrival. Any thread may add to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paths: dict[str, None] = {}
        self._everything = False
        self._first = self._last = 0.0
        self._later: dict[str, tuple[float, str | None]] = {}

    def add_later(self, key: str, path: str | None, seconds: float) -> None:
        """Adds the path once nothing else has come under this key for so long. None stands for everything."""
        with self._lock:
            self._later[key] = (time.monotonic() + seconds, path)

    def _release(self) -> None:
        with self._lock:
            now = time.monotonic()
            paths = [self._later.pop(key)[1] for key, (due, _) in list(self._later.items()) if due <= now]
        if paths:
            self.add(None if None in paths else filter(None, paths))

    def add(self, paths: Iterable[str] | None) -> None:
        with self._lock:
            was_empty = not (self._paths or self._everything)
            self._paths.update(dict.fromkeys(paths or ()))
            # At that size a listing is cheaper than asking for each object, and memory stays bounded.
            if paths is None or self._everything or len(self._paths) > _MOST_PATHS:
                self._everything, self._paths = True, {}
            self._last = time.monotonic()
            self._first = self._last if was_empty else self._first

    def take(self) -> Arrival | None:
        """Nothing while a burst is still coming in, unless it has gone on for long."""
        self._release()
        with self._lock:
            now = time.monotonic()
            if now - self._last < QUIET_SECONDS and now - self._first < _GATHER_SECONDS:
                return None
            if self._everything:
                self._everything = False
                return Arrival(None)
            paths: list[str] = []
            size = 0
            for path in self._paths:
                size += len(json.dumps(path))
                if len(paths) == _BATCH_PATHS or size > _BATCH_BYTES:
                    break
                paths.append(path)
            for path in paths:
                del self._paths[path]
            return Arrival(paths) if paths else None


class Inbox(Protocol):
    """The listener's side of one source."""

    pending: Pending
    is_busy: bool
    """Whether a run is on its way."""

    def alert(self, item: Attention) -> None: ...


class Watcher(ABC):
    """While there is no news, it leaves the warehouse asleep."""

    name: str
    precedes_sweep: ClassVar[bool] = False
    """It compares with its first look, so a change between the first sweep and that look would be missed."""

    @abstractmethod
    def look(self) -> float:
        """Does one round, and returns the seconds to wait before the next."""
