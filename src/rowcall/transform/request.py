"""What a build is asked to do beyond what is due."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import yaml

from rowcall.core.errors import SettingsError


@dataclass(frozen=True)
class BuildRequest:
    select: str | None = None
    """Makes nodes due, and limits `full_refresh` to them."""
    exclude: str | None = None
    """The nodes that are left as they are in this build, and stay due."""
    full_refresh: bool = False
    variables: Mapping[str, Any] = field(default_factory=dict)
    """dbt's variables, for this build alone."""
    event_times: tuple[datetime, datetime] | None = None
    """The start and the end of the batches that microbatch models build, in UTC."""
    publish: str | None = None
    """A pipeline that passes over the failures that stand, for `reason`."""
    reason: str = ""
    also: Collection[str] = ()
    """The ids of more nodes that are due."""

    @property
    def is_one_off(self) -> bool:
        """Whether it leaves the warehouse otherwise than a plain build would."""
        return bool(self.exclude or self.variables or self.event_times)

    @property
    def is_plain(self) -> bool:
        return not (self.select or self.full_refresh or self.publish or self.also or self.is_one_off)


def read_variables(text: str | None) -> dict[str, Any]:
    """No error quotes the text, which may hold a secret."""
    try:
        variables = yaml.safe_load(text) if text else {}
    except (yaml.YAMLError, ValueError):
        variables = None
    if not isinstance(variables, dict):
        raise SettingsError("--vars takes names with their values, as for dbt: --vars '{day: 2024-01-31}'.")
    return variables


def read_event_times(start: str | None, end: str | None) -> tuple[datetime, datetime] | None:
    if not (start or end):
        return None
    try:
        first, last = (datetime.fromisoformat(text or "") for text in (start, end))
    except ValueError:
        raise SettingsError(
            "Give both --event-time-start and --event-time-end, each as 2024-01-31 or 2024-01-31T12:00:00."
        ) from None
    first, last = (time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time for time in (first, last))
    if first >= last:
        raise SettingsError("--event-time-start must be before --event-time-end, which is not included.")
    return first, last
