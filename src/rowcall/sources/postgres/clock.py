"""Dates a source's commits for its history tables: by the server's clock, but each after the one before it."""

from datetime import datetime, timedelta

_EPOCH = datetime(2000, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class CommitClock:
    """Its numbers are the log's: microseconds since 2000. `last` is the time that the last sync ended on."""

    def __init__(self, last: datetime | None = None) -> None:
        self._since = self._now = (last - _EPOCH) // _MICROSECOND if last else 0

    def date(self, commit_time: int) -> int:
        """The time of the next commit that is applied."""
        self._since = self._since or commit_time - 1
        self._now = max(commit_time, self._now + 1)
        return self._now

    def stop(self, first_unseen: int) -> None:
        """A snapshot holds until the first commit that it does not see."""
        self.date(first_unseen - 1)

    @property
    def since(self) -> datetime:
        """The time that the raw tables show before the sync."""
        return as_time(self._since)

    @property
    def now(self) -> datetime:
        return as_time(self._now)


def as_time(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND
